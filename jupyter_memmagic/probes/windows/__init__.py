"""Readings on Windows. No other system imports this package."""
