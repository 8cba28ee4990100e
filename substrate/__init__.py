"""The learners, their state and their storage."""
