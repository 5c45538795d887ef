"""Room on disk for a result that is larger than memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from napari_kernelboost.images.formats.export import TILE


def scratch_array(path: Path, shape: Sequence[int], axes: str, dtype: np.dtype[Any]) -> Any:
    """A zarr array that tasks may fill at once, if their tiles are multiples of TILE in Y and X."""
    import zarr
    from zarr.codecs import BloscCodec

    return zarr.create_array(
        path,
        shape=tuple(shape),
        chunks=tuple(TILE if axis in "YX" else 1 for axis in axes),
        dtype=dtype,
        compressors=None if dtype.kind == "f" else BloscCodec(cname="lz4"),
        config={"write_empty_chunks": True},
    )
