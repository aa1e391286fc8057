"""Timing one configuration, in a process of its own."""
