"""Starts the servers and tools that the Python tests and the benchmarks share."""
