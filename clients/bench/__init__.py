"""Benchmark tasks, and the runner that spreads their seeds over a cluster."""
