"""Reverie timed beside its peers."""
