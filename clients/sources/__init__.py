"""Files and pipes, read as events."""
