"""The memory of a cluster's workers."""
