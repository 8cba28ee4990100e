"""Raw logs."""
