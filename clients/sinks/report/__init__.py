"""The page of `reverie feed --report`."""
