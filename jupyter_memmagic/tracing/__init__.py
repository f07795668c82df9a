"""What happens inside the traced process while a cell, statement or block runs."""
