//! Waits for a wall-clock time.
