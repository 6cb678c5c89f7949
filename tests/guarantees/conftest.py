import pytest

from helpers import blobs, quickly_certified


@pytest.fixture(scope="session")
def rows():
    return blobs(500, distance=3.0)


@pytest.fixture(scope="session")
def data_free(rows):
    return quickly_certified(*rows, "data_free")


@pytest.fixture(scope="session")
def learned(rows):
    return quickly_certified(*rows, "learned")
