"""The Loader: order, then read, then decode and transform, then the caller."""
