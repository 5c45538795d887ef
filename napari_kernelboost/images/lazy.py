"""Arrays that read only the part that is asked for.

They are not dask arrays: these import nothing, cost nothing a chunk, and may be sliced
inside a dask task.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_kernelboost.images.region_array import RegionArray
from napari_kernelboost.progress import Monitor
from napari_kernelboost.regions import Region, shape_of


class Opened(RegionArray):
    """An array in a file, which each process opens for itself when it first reads."""

    def __init__(self, open_: Callable[[], Any], shape: Sequence[int], dtype: DTypeLike) -> None:
        super().__init__(shape, dtype)
        self._open = open_

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._open, self.shape, self.dtype)

    @cached_property
    def _array(self) -> Any:
        return self._open()

    def read(self, region: Region) -> Any:
        return self._array[region]


class Remapped(Opened):
    """A memory map that is opened for each read, so that its pages do not stay resident."""

    def read(self, region: Region) -> Any:
        return np.array(self._open()[region])


class View(RegionArray):
    """Some axes of `base`, in a new order and perhaps shorter. Others are read at index 0."""

    def __init__(self, base: Any, order: Sequence[int], shape: Sequence[int] | None = None) -> None:
        super().__init__(shape or [base.shape[axis] for axis in order], base.dtype)
        self._base, self._order = base, list(order)

    def read(self, region: Region) -> Any:
        spans = dict(zip(self._order, region, strict=True))
        key = tuple(spans.get(axis, 0) for axis in range(self._base.ndim))
        return np.asarray(self._base[key]).transpose(np.argsort(np.argsort(self._order)))


class Mapped(RegionArray):
    """A function of each pixel of `base`. It may give several values, on a new last axis."""

    def __init__(self, base: Any, function: Callable[[Any], Any]) -> None:
        probe = function(np.zeros(0, base.dtype))
        super().__init__((*base.shape, *probe.shape[1:]), probe.dtype)
        self._base, self._function = base, function

    def read(self, region: Region) -> Any:
        ndim = self._base.ndim
        values: Any = self._function(np.asarray(self._base[region[:ndim]]))
        return values[(..., *region[ndim:])]


class RepeatedPlane(RegionArray):
    """One plane on every slice and time point of an array with these axes."""

    def __init__(self, plane: Any, shape: Sequence[int], axes: str) -> None:
        super().__init__(shape, plane.dtype)
        self._plane, self._axes = plane, axes

    def read(self, region: Region) -> Any:
        spans = tuple(span for span, axis in zip(region, self._axes, strict=True) if axis in "YX")
        spread = tuple(slice(None) if axis in "YX" else None for axis in self._axes)
        return np.broadcast_to(np.asarray(self._plane[spans])[spread], shape_of(region)).copy()


class Watched(RegionArray):
    """Gives progress and cancel to whatever reads an array by parts, about `n_passes` times."""

    def __init__(self, base: Any, monitor: Monitor, n_passes: float) -> None:
        super().__init__(base.shape, base.dtype)
        self._base, self._monitor, self._n_passes, self._n_read = base, monitor, n_passes, 0

    def read(self, region: Region) -> Any:
        self._monitor.reach(min(self._n_read / (self._n_passes * self.size), 1))
        self._n_read += math.prod(shape_of(region))
        return np.asarray(self._base[region])

    def __setitem__(self, key: Any, values: Any) -> None:
        self._base[key] = values
