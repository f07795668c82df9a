"""The Jupyter Server extension, which serves the live view."""
