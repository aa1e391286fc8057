"""Measurements as plain data, and their JSON form. Every table and plot is derived from these."""
