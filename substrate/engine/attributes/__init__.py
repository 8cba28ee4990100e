"""Corrects the cells' vote by what is known of a key: its attributes and its times."""
