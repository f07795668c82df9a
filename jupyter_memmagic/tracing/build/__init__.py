"""Measurements in, a `Trace` out. Nothing here reads a clock, a probe or a user's object."""
