"""One score for each key, with its reason."""
