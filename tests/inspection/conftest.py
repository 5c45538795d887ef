from functools import cache

import numpy as np
import pytest

from napari_kernelboost import Detector, KernelBoost


@pytest.fixture(scope="session")
def example(blobs):
    """Gives a small model of each kind, with an image for it and that image's axes and spacing."""

    def three_classes():
        (first, inner), (second, outer) = blobs(seed=1), blobs(seed=2)
        labels = np.where(inner == 2, 7, np.where(outer == 2, 4, 2))
        return np.stack([first, second, second // 2], -1), labels

    def turned(values):
        return np.stack([values, values[::-1]]).transpose(2, 0, 1)

    fits = {
        "fast": lambda: (KernelBoost(n_estimators=24), *blobs(), "YX"),
        "paper": lambda: (KernelBoost("paper", n_estimators=6), *three_classes(), "YXC"),
        "context": lambda: (
            KernelBoost(
                n_estimators=16, context_stages=1, rotation_invariant=False, channels=(0, 2)
            ),
            *three_classes(),
            "YXC",
        ),
        "thorough": lambda: (KernelBoost("thorough", n_estimators=5), *blobs(), "YX"),
        "volume": lambda: (KernelBoost(n_estimators=8), *blobs((5, 30, 34)), "ZYX"),
        "movie": lambda: (KernelBoost(n_estimators=8), *map(turned, blobs()), "XTY"),
        "coarse": lambda: (KernelBoost(n_estimators=8, structure_scale=2), *blobs(), "YX"),
    }

    @cache
    def make(kind):
        model, image, labels, axes = fits[kind]()
        return model.fit(image, labels, axes, (4, 1, 1) if "Z" in axes else None), image

    return make


@pytest.fixture(scope="session")
def corner_detector():
    """Objects are noise with a bright square towards the top right. Also gives one, in an image."""
    rng = np.random.default_rng(0)
    patches = rng.normal(size=(80, 24, 40)).astype(np.float32)
    patches[:40, 4:10, 28:34] += 6
    image = rng.normal(size=(70, 100)).astype(np.float32)
    image[20:44, 30:70] = patches[0]
    return Detector(symmetry="none", n_estimators=20).fit(patches[:40], patches[40:]), image
