"""The reverie.v1 contract."""
