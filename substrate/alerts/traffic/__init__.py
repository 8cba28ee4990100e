"""Watches how often each token and each source comes: rates, shares, silence and new errors."""
