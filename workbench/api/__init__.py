"""The Python API: calls that measure, and the objects that join their results to views."""
