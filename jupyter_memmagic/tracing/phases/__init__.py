"""Which kind of a training library's work is running, and what memory each kind takes."""
