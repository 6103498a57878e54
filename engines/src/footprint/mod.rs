//! What a statement can touch, worked out before it runs.
