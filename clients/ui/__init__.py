"""The live page of `reverie ui`."""
