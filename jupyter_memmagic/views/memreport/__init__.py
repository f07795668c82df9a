"""Draws a `Report` of all cells as a table, a plot, a web page or CSV."""
