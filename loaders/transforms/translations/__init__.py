"""Translating other libraries' transforms to ours. None of the libraries is imported.

`composing` walks a user's list, and `registry` finds the translation of each class. The modules
that are named after a library register those.
"""

from loaders.transforms.translations import (  # noqa: F401
    albumentations_geometry,
    albumentations_pixels,
    timm_geometry,
    timm_policies,
)
