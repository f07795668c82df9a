"""Timelines of PyTorch steps. Only a model that runs on PyTorch causes it to be imported."""
