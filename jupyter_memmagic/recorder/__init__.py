"""The sampling process, its client in the kernel, and the messages between them."""
