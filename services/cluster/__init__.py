"""Ray's start-up, the scheduler, placement and the actors."""
