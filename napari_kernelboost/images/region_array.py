"""NumPy's indexing, for anything that can read a region."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from napari_kernelboost.regions import Region, Shape, shape_of, whole

Points = tuple[NDArray[np.intp], ...]
_CLUSTER_DEPTH, _CLUSTER_SIDE = 8, 256


class RegionArray(ABC):
    """Indexing by integers, slices or arrays of points, over reading and writing boxes."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike) -> None:
        self.shape, self.dtype = tuple(map(int, shape)), np.dtype(dtype).newbyteorder("=")
        self.ndim, self.size = len(shape), math.prod(self.shape)

    @abstractmethod
    def read(self, region: Region) -> NDArray[Any]: ...

    def read_finished(self, region: Region) -> NDArray[Any]:
        """Like `read`, but waiting for any values that are still being computed."""
        return self.read(region)

    def write(self, region: Region, values: NDArray[Any]) -> None:
        raise TypeError("This array is read-only.")

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.read_finished(whole(self.shape)), dtype)

    def __getitem__(self, key: Any) -> Any:
        if _is_points(key):
            values = np.empty(len(key[0]), self.dtype)
            for region, chosen, inside in _clusters(key, self.shape):
                values[chosen] = self.read(region)[inside]
            return values
        region, within = self._box(key)
        if 0 in shape_of(region):
            return np.empty(shape_of(region), self.dtype)[within]
        return np.asarray(self.read(region), self.dtype)[within]

    def __setitem__(self, key: Any, values: Any) -> None:
        if _is_points(key):
            values = np.broadcast_to(values, len(key[0]))
            for region, chosen, inside in _clusters(key, self.shape):
                self._edit(region, inside, values[chosen])
        else:
            self._edit(*self._box(key), values)

    def _edit(self, region: Region, within: tuple[Any, ...], values: Any) -> None:
        box = self.read(region)
        box[within] = values
        self.write(region, box)

    def _box(self, key: Any) -> tuple[Region, tuple[Any, ...]]:
        """The box that `key` touches, and the key that picks the same pixels from that box."""
        key = key if isinstance(key, tuple) else (key,)
        at = key.index(...) if ... in key else len(key)
        before, after = key[:at], key[at + 1 :]
        key = (*before, *[slice(None)] * (self.ndim - len(before) - len(after)), *after)
        region, within = [], list[int | slice]()
        for index, size in zip(key, self.shape, strict=True):
            picked = range(size)[index]
            if isinstance(picked, int):
                region.append(slice(picked, picked + 1))
                within.append(0)
            else:
                low, high = sorted((picked[0], picked[-1])) if picked else (0, -1)
                region.append(slice(low, high + 1))
                within.append(slice(None, None, picked.step))
        return tuple(region), tuple(within)


def _is_points(key: Any) -> bool:
    return isinstance(key, tuple) and all(np.ndim(index) == 1 for index in key) and key != ()


def _clusters(points: Points, shape: Shape) -> Iterator[tuple[Region, NDArray[np.intp], Points]]:
    """Nearby points together: their box, their numbers, and their places in that box."""
    places = np.array(points, np.intp) % np.array(shape)[:, None]
    if not places.size:
        return
    sides = np.array([_CLUSTER_DEPTH] * (len(places) - 2) + [_CLUSTER_SIDE] * 2)[:, None]
    cells = places // sides
    cell = np.ravel_multi_index(tuple(cells), cells.max(1) + 1)
    order = np.argsort(cell, kind="stable")
    for chosen in np.split(order, np.flatnonzero(np.diff(cell[order])) + 1):
        low, high = places[:, chosen].min(1), places[:, chosen].max(1) + 1
        region = tuple(map(slice, low.tolist(), high.tolist()))
        yield region, chosen, tuple(places[:, chosen] - low[:, None])
