"""When and how keys go on: waits, remaining time and paths."""
