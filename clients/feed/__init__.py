"""Feeding a source to a substrate."""
