import lzma

import pytest

from tests.front_ends.programs import FIXTURES


@pytest.fixture
def beton(tmp_path):
    """A file that FFCV 1.0.2 wrote."""
    (tmp_path / "a.beton").write_bytes(
        lzma.decompress((FIXTURES / "by_ffcv.beton.xz").read_bytes())
    )
    return tmp_path / "a.beton"
