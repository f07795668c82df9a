"""One module for each group of magics."""
