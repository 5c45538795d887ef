"""Settings and fixtures for all tests."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The layer on which two threads in parallel numba code abort the process, as users' would.
os.environ["NUMBA_THREADING_LAYER"] = "workqueue"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def benchmark_data():
    """The folder of public benchmark images, which is not part of the project."""
    folder = os.environ.get("KERNELBOOST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the benchmark images: set KERNELBOOST_DATA to their folder")
    return Path(folder)


@pytest.fixture
def lazy_files(monkeypatch):
    """Treat every image file as too large to load."""
    monkeypatch.setattr("napari_kernelboost.images.formats.stored.LAZY_BYTES", 0)
