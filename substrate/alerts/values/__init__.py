"""The `value` detector: a numeric attribute shifts, or leaves its range. Start at `detector.py`."""
