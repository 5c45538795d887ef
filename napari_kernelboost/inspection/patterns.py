"""What a kernel on a plane amounts to on the image itself."""

from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache

import numpy as np

from napari_kernelboost.engine import filters
from napari_kernelboost.engine.locations import total_votes
from napari_kernelboost.engine.loops.records import HALVE, INPUT, SUM, Doubles, Filters
from napari_kernelboost.engine.stage import Stage

_KEPT_PLANES = 64


class Fidelity(Enum):
    """How far a pattern stands for its filter."""

    EXACT = "the pattern that it looks for in the image."
    TURNING = "the pattern that it looks for, in whichever direction fits best."
    AREA = "the area that it reads, with the kernel's signs. No one pattern shows this plane."


@dataclass(frozen=True, eq=False)
class Pattern:
    values: Doubles  # (z, y, x), odd-sized and centred on the classified pixel
    fidelity: Fidelity


class Patterns:
    """Follows one stage's planes back to its inputs."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._of_plane = lru_cache(_KEPT_PLANES)(self._trace)

    def of(self, kernel: int, channel: int) -> Pattern:
        """The part of a kernel that reads the `channel`-th of its own channels."""
        taps = filters.take(self._stage.kernels, np.array([kernel]))
        plane = np.unique(taps.planes)[channel]
        own = taps.planes == plane
        taps = filters.filters_of(np.ones(own.sum()), *(column[own] for column in taps[1:]))
        if pattern := self._sum(taps, len(taps.planes), Fidelity.EXACT):
            return pattern
        votes = total_votes(replace(self._stage, kernels=taps), taps.weights.astype(np.float64))
        return Pattern(votes, Fidelity.AREA)

    def _trace(self, plane: int) -> Pattern | None:
        graph = self._stage.planes.graph
        operation, taps = graph.operations[plane], filters.take(graph.taps, np.array([plane]))
        if operation == INPUT:
            return Pattern(np.ones((1, 1, 1)), Fidelity.EXACT)
        if operation in (SUM, HALVE):
            return self._sum(taps, len(taps.planes), Fidelity.EXACT)
        # An extreme or a norm of several planes is over directions, and the first stands for all.
        if len(set(taps.planes)) == len(taps.planes) > 1:
            return self._sum(taps, 1, Fidelity.TURNING)
        return None

    def _sum(self, taps: Filters, count: int, fidelity: Fidelity) -> Pattern | None:
        """The first `count` taps, each as a shifted copy of its plane's pattern."""
        sources = {plane: self._of_plane(plane) for plane in set(taps.planes[:count].tolist())}
        parts = [part for plane in taps.planes[:count] if (part := sources[plane])]
        if len(parts) < count:
            return None
        radii = np.array([part.values.shape for part in parts]) // 2
        radius = (radii + np.abs(taps.offsets[:count])).max(0)
        total, corners = np.zeros(2 * radius + 1), radius + taps.offsets[:count] - radii
        for part, (z, y, x), weight in zip(parts, corners.tolist(), taps.weights, strict=False):
            depth, height, width = part.values.shape
            total[z : z + depth, y : y + height, x : x + width] += weight * part.values
        is_exact = all(part.fidelity is Fidelity.EXACT for part in parts)
        return Pattern(total, fidelity if is_exact else Fidelity.TURNING)
