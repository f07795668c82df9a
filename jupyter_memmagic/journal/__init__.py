"""The file that a recorder keeps for each kernel. docs/journal.md has the format."""
