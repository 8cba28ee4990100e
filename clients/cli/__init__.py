"""The reverie command."""
