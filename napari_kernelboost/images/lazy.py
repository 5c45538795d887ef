"""Arrays that read only the part that is asked for.

They are not dask arrays: these import nothing, cost nothing a chunk, and may be sliced
inside a dask task.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from napari_kernelboost.regions import Region


class LazyArray(ABC):
    """Supports integers, forward slices and an ellipsis, and returns NumPy arrays."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike) -> None:
        self.shape = tuple(int(size) for size in shape)
        self.dtype = np.dtype(dtype).newbyteorder("=")
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    def __getitem__(self, key: Any) -> NDArray[Any]:
        parts = list(key) if isinstance(key, tuple) else [key]
        at = parts.index(...) if ... in parts else len(parts)
        rest = parts[at + 1 :]
        parts = [*parts[:at], *[slice(None)] * (self.ndim - at - len(rest)), *rest]
        picked = [range(size)[part] for size, part in zip(self.shape, parts, strict=True)]
        spans = [p if isinstance(p, range) else range(p, p + 1) for p in picked]
        shape = [len(p) for p in picked if isinstance(p, range)]
        if 0 in shape:
            return np.empty(shape, self.dtype)
        region = tuple(slice(span.start, span.stop, span.step) for span in spans)
        return np.asarray(self._read(region), self.dtype).reshape(shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)

    @abstractmethod
    def _read(self, region: Region) -> Any:
        """The pixels of a region that has a slice for each axis."""


class Opened(LazyArray):
    """An array in a file, which each process opens for itself when it first reads."""

    def __init__(self, open_: Callable[[], Any], shape: Sequence[int], dtype: DTypeLike) -> None:
        super().__init__(shape, dtype)
        self._open = open_

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._open, self.shape, self.dtype)

    @cached_property
    def _array(self) -> Any:
        return self._open()

    def _read(self, region: Region) -> Any:
        return self._array[region]


class Remapped(Opened):
    """A memory map that is opened for each read, so that its pages do not stay resident."""

    def _read(self, region: Region) -> Any:
        return np.array(self._open()[region])


class View(LazyArray):
    """Some axes of `base`, in a new order and perhaps shorter. Others are read at index 0."""

    def __init__(self, base: Any, order: Sequence[int], shape: Sequence[int] | None = None) -> None:
        super().__init__(shape or [base.shape[axis] for axis in order], base.dtype)
        self._base, self._order = base, list(order)

    def _read(self, region: Region) -> Any:
        spans = dict(zip(self._order, region, strict=True))
        key = tuple(spans.get(axis, 0) for axis in range(self._base.ndim))
        return np.asarray(self._base[key]).transpose(np.argsort(np.argsort(self._order)))


class Mapped(LazyArray):
    """A function of each pixel of `base`. It may give several values, on a new last axis."""

    def __init__(self, base: Any, function: Callable[[Any], Any]) -> None:
        probe = function(np.zeros(0, base.dtype))
        super().__init__((*base.shape, *probe.shape[1:]), probe.dtype)
        self._base, self._function = base, function

    def _read(self, region: Region) -> Any:
        ndim = self._base.ndim
        values: Any = self._function(np.asarray(self._base[region[:ndim]]))
        return values[(..., *region[ndim:])]
