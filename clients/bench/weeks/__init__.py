"""Weeks of a small system's raw logs, with ordinary life and known faults, and the task that follows them."""
