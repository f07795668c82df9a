"""Running out of memory: the guard, live exceptions and crashes."""
