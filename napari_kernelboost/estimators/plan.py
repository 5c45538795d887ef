"""What one fit is to do, once the preset, the user's settings and the labels are known."""

from dataclasses import dataclass

import numpy as np

from napari_kernelboost.engine.loops.records import Floats, Integers
from napari_kernelboost.engine.pyramid import brightness_features
from napari_kernelboost.engine.sweep import Needs
from napari_kernelboost.engine.windows import Windows
from napari_kernelboost.estimators.presets import Recipe
from napari_kernelboost.estimators.scoring import context_halo

_SAMPLE_BYTES = 1 << 30


@dataclass(frozen=True, eq=False)
class Plan:
    recipe: Recipe
    n_classes: int
    windows: list[Windows]  # of each stage
    turned: bool  # each sample is flipped and turned at random

    @property
    def n_samples(self) -> int:
        wanted = max(self.recipe.n_samples, 1024 * self.n_classes)
        return min(wanted, _SAMPLE_BYTES // (4 * self.windows[-1].n_features))

    def halo_after(self, stage: int) -> Integers:
        """How far around a point the later stages read this one."""
        last = self.windows[-1]
        later = len(self.windows) - 1 - stage
        return later * context_halo(Needs.of(last.planes.graph, last.features), self.n_classes)

    def message(self, stage: int) -> str:
        count = len(self.windows)
        return f"Training stage {stage + 1} of {count}" if count > 1 else "Training"

    def augmented(self, features: Floats, stage: int, rng: np.random.Generator) -> Floats:
        """Changed in place. Samples are shuffled, so any block is a random choice of them."""
        if self.recipe.brightness_jitter:
            # Against uneven lighting. Half stay as they are, for tasks where brightness is all.
            rows, changes = brightness_features(self.windows[stage])
            offsets = rng.standard_normal(features[::2, :1].shape, np.float32)
            features[::2, rows] += self.recipe.brightness_jitter * changes[:, None] * offsets
        if self.turned:
            symmetries = self.windows[stage].symmetries()
            for block in features:
                block[:] = block[rng.choice(symmetries)]
        return features
