"""Python clients, file sources, benchmarks and the command line."""
