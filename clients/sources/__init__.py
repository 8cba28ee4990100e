"""Where bytes come from, and how far each was read."""
