"""Substrates on disk: snapshots, the journal and writers."""
