"""Converting a source to a record file."""
