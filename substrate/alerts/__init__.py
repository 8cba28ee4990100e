"""Which tokens and keys deserve attention, and the log of them."""
