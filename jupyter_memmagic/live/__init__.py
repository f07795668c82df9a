"""Journals and the machine as updates for the live view."""
