//! What an application does around its SQL.
