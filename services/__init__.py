"""The gateway, the substrate actors and the scheduler."""
