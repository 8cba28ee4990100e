"""Judges single tokens and whole keys by their surprise, within the alert budget."""
