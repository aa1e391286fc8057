"""Pixels: decoding only what a crop needs, resampling it, and encoding images to store."""
