"""Follows the lines and loops inside a top-level statement."""
