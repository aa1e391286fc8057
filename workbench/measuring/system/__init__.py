"""The machine, its page cache and its storage."""
