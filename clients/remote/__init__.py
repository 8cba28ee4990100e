"""The Python clients of a server."""
