"""Resizing: where each output pixel comes from, and with what weights."""
