"""The file that a recorder keeps for each kernel. docs/journal.md has the format.

While the kernel lives, only its recorder writes there. After a crash, a later kernel or the
server adds a row to say that the crash has been shown.
"""
