"""Measurements whose results stand in docs/. Run each with `python -m benchmarks.NAME`."""
