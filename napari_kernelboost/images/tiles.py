"""Cutting an array's shape into tiles."""

from collections.abc import Iterator, Sequence
from itertools import product

Region = tuple[slice, ...]


def tiles(shape: Sequence[int], tile_shape: Sequence[int]) -> Iterator[Region]:
    """The tiles that cover `shape`, in C order."""
    return product(
        *(
            [slice(start, min(start + side, size)) for start in range(0, size, side)]
            for size, side in zip(shape, tile_shape, strict=True)
        )
    )
