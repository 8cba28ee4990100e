"""The public port."""
