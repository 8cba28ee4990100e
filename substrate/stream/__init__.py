"""What every learner shares: the vocabulary, the keys' contexts and the replay buffer."""
