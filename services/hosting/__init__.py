"""One substrate's commits, dreams and clock, and its answers to gRPC. It knows nothing of Ray."""
