"""Readings from the system and from libraries, with one source in each module.

A reading changes nothing. Resetting a peak or freeing memory is a call of its own.
"""
