"""`%%memtrace --deep`: every allocation's stack, from memray and from PyTorch's history."""
