"""Text and records, cut into events."""
