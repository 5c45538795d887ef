"""Arithmetic on regions: boxes given as one slice an axis, with start and stop set."""

import math
from collections.abc import Sequence

from napari_kernelboost.images.axes import Shape
from napari_kernelboost.images.tiles import Region


def whole(shape: Sequence[int]) -> Region:
    return tuple(slice(0, int(size)) for size in shape)


def shape_of(region: Region) -> Shape:
    return tuple(span.stop - span.start for span in region)


def centre_of(region: Region) -> Shape:
    return tuple((span.start + span.stop) // 2 for span in region)


def overlap(first: Region, second: Region) -> Region | None:
    shared = tuple(
        slice(max(a.start, b.start), min(a.stop, b.stop))
        for a, b in zip(first, second, strict=True)
    )
    return shared if min(shape_of(shared)) > 0 else None


def relative(region: Region, box: Region) -> Region:
    """`region`, counted from the corner of `box`."""
    return tuple(
        slice(span.start - outer.start, span.stop - outer.start)
        for span, outer in zip(region, box, strict=True)
    )


def around(centre: Sequence[int], sides: Sequence[int], shape: Sequence[int]) -> Region:
    """A box with these sides, as near `centre` as it fits inside `shape`."""
    starts = [
        max(min(at - side // 2, size - side), 0)
        for at, side, size in zip(centre, sides, shape, strict=True)
    ]
    return tuple(
        slice(start, min(start + side, size))
        for start, side, size in zip(starts, sides, shape, strict=True)
    )


def middle(region: Region, max_pixels: int) -> Region:
    """The middle of `region`, shrunk along its longest sides to at most `max_pixels`."""
    sides = list(shape_of(region))
    while math.prod(sides) > max(max_pixels, 1):
        longest = sides.index(max(sides))
        sides[longest] = sides[longest] * 3 // 4
    return around(centre_of(region), sides, [span.stop for span in region])
