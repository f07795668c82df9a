"""Reads the kernel while a trace is open, and freezes the result as `Measurements`."""
