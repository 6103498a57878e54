//! The report of a search that was made on a real server.
