"""Timelines of PyTorch steps. Only a PyTorch model causes this package to be imported."""
