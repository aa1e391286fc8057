"""Rasters: images of any depth and any number of bands, whose values are kept exactly."""
