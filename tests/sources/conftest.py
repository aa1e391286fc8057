import warnings

import pytest

import loaders


@pytest.fixture(autouse=True)
def _no_unexpected_notice():
    with warnings.catch_warnings():
        warnings.simplefilter("error", loaders.LoaderWarning)
        yield
