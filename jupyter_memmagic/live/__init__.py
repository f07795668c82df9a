"""What is read from journals: the live view's updates, and crash reports."""
