"""The part of the transforms that runs without the GIL."""
