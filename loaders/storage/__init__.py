"""Bytes: where they lie, reading and checking them, and writing files safely."""
