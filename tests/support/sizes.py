import pytest

MIB = 2**20
GIB = 2**30


def about(mebibytes, within=4):
    return pytest.approx(mebibytes * MIB, abs=within * MIB)
