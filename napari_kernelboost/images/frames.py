"""One time point of an image, read as (C, Z, Y, X) whatever its own axes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_kernelboost.images.axes import axis_size
from napari_kernelboost.regions import Region, Shape

_BLOCK_SIDE = 256
_SAMPLED_SLICES = 4


def rearranged(values: NDArray[Any], axes: str, wanted: str) -> NDArray[Any]:
    """A view with the wanted axes. Those it lacks are added; those it loses must have size 1."""
    values = values[tuple(slice(None) if axis in wanted else 0 for axis in axes)]
    kept = [axis for axis in axes if axis in wanted]
    values = values.transpose([kept.index(axis) for axis in wanted if axis in kept])
    return values[tuple(slice(None) if axis in kept else None for axis in wanted)]


@dataclass(frozen=True, eq=False)
class Frame:
    image: Any  # anything with a shape and slicing
    axes: str
    time: int = 0
    channels: tuple[int, ...] | None = None

    @property
    def shape(self) -> Shape:
        return tuple(axis_size(self.image.shape, self.axes, axis) for axis in "ZYX")

    def read(self, box: Region) -> NDArray[Any]:
        sides = dict(zip("ZYX", box, strict=True), T=slice(self.time, self.time + 1), C=slice(None))
        block = np.asarray(self.image[tuple(sides[axis] for axis in self.axes)])
        block = rearranged(block, self.axes, "CZYX")
        return block if self.channels is None else block[list(self.channels)]


def sample_boxes(shape: Shape) -> list[Region]:
    """Boxes, one slice thick, that stand for the whole: at most 2 Mpx, fixed by the shape alone."""
    depth, height, width = shape
    count, whole = (4, 1448) if depth == 1 else (2, 724)

    def spread(size: int, side: int, parts: int) -> list[slice]:
        starts = ((2 * part + 1) * size // (2 * parts) - side // 2 for part in range(parts))
        return [slice(start, start + side) for start in starts]

    rows, columns = (
        [slice(0, size)] if size <= whole else spread(size, _BLOCK_SIDE, count)
        for size in (height, width)
    )
    slices = spread(depth, 1, min(depth, _SAMPLED_SLICES))
    return [(z, y, x) for z in slices for y in rows for x in columns]
