"""One score for each key, comparable between keys, with a reason."""
