import pytest
import tifffile


@pytest.fixture
def folder(tmp_path, blobs):
    """Three images of blobs: a.tif, b.tif and c.tif."""
    (tmp_path / "images").mkdir()
    for seed, name in enumerate("abc", 1):
        tifffile.imwrite(tmp_path / "images" / f"{name}.tif", blobs(seed=seed)[0])
    return tmp_path / "images"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results"
