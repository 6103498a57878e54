//! What applications and their dumps send.
