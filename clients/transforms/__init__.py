"""What is done to events between their format and the substrate: order and endings."""
