//! Tries every order of statements on a real server, and judges each run without the model.
