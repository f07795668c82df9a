"""What the kernel tells its recorder."""
