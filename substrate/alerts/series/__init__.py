"""Counts events into series, and weighs the evidence that one has changed. All of it is compiled."""
