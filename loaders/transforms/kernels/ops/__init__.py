"""Pixel ops and warps, each of which is compiled apart when a plan first needs it."""
