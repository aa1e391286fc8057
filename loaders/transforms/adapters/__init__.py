"""Running other libraries' transforms, and plain Python functions."""
