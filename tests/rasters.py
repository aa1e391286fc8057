"""Rasters to test with."""

import io

import numpy as np
import tifffile


def values(dtype, bands, height=37, width=45, seed=0):
    """Noise over the dtype's whole range, as (height, width, bands)."""
    rng, shape = np.random.default_rng(seed), (height, width, bands)
    if np.dtype(dtype).kind == "f":
        return rng.normal(0, 1000, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, **options)
    return file.getvalue()


def many_band_tiff(pixels, **options):
    return tiff(pixels, photometric="minisblack", planarconfig="contig", **options)


def folder_of(root, files, ending="tif"):
    """Puts the files into one class's folder, in their order."""
    (root / "class").mkdir(parents=True)
    for n, data in enumerate(files):
        (root / "class" / f"{n:03}.{ending}").write_bytes(data)
    return root
