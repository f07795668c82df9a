"""Calls that are well known to take far more than users expect, and what to do in their place."""

from jupyter_memmagic.diagnosis.traps import arrays, deep_learning, learning, python, tables

# Where a statement has several, only the first is reported.
TRAPS = (*learning.TRAPS, *deep_learning.TRAPS, *tables.TRAPS, *arrays.TRAPS, *python.TRAPS)
