"""Decoding or indexing a whole JPEG from Python, as the writer does."""

import numpy as np

from loaders.imaging import buffers
from loaders.imaging.header import HEADER, read_header
from loaders.imaging.jpeg.baseline import BaselineDecoder, ask, is_baseline
from loaders.native import Entry, Scratch, Struct, address_of, new_struct
