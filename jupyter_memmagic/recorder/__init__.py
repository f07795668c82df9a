"""The sampling process, its client in the kernel, and the journal that it writes."""
