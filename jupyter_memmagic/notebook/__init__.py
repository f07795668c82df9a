"""The entry points that users call: magics, IPython's hooks and the Python API."""
