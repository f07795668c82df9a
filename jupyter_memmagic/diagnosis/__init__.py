"""Records in, findings out. Nothing here needs a kernel, a GPU or a clock."""
