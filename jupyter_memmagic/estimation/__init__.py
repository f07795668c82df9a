"""Estimates a model's GPU memory: traces steps without data, and replays their allocations."""
