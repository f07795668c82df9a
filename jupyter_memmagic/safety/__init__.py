"""Keeps our code from hurting the user's: our faults, and signals that land in our work."""
