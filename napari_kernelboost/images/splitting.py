"""Cutting touching objects apart, by a watershed on the distance to their edge."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_kernelboost.images.components import object_tiles, widened

# Objects up to this many pixels across are split as if there were no tiles.
_HALO = {"T": 0, "Z": 16, "Y": 128, "X": 128}
# A neck is cut where it is thinner than this share of the smaller neighbour's thickness,
# and by a pixel at least, so that a rough outline or an oblong object stays whole.
_NECK = 0.85


def split_touching(
    labels: Any, background: int, axes: str, spacing: Sequence[float] | None = None
) -> None:
    """Set the lines between touching objects to `background`, in place and by tiles."""
    sizes = dict(zip(reversed("ZYX"), reversed(spacing or ()), strict=False))
    sampling = [sizes.get(axis, 1.0) / min(spacing or (1.0,)) for axis in axes if axis != "T"]
    cuts = []
    for region in object_tiles(labels.shape, axes):
        outer, core = widened(region, [_HALO[axis] for axis in axes])
        tile = np.asarray(labels[outer])
        frame = tile.squeeze(axes.index("T")) if "T" in axes else tile
        lines = _cut_lines(frame * (frame != background), sampling).reshape(tile.shape)
        cuts.append((region, np.flatnonzero(lines[core])))
    # Only now, since each tile's halo must show its neighbours uncut.
    for region, indices in cuts:
        tile = np.array(labels[region])
        tile.flat[indices] = background
        labels[region] = tile


def _cut_lines(labels: NDArray[Any], sampling: Sequence[float]) -> NDArray[np.bool_]:
    from scipy import ndimage
    from skimage.measure import label

    lines = np.zeros(labels.shape, bool)
    objects = label(labels)
    boxes = ndimage.find_objects(objects)
    # Specks and threads have no two centres, and there may be very many of them.
    finest = sorted(range(labels.ndim), key=lambda axis: (sampling[axis], -axis))[:2]
    square = [3 if axis in finest else 1 for axis in range(labels.ndim)]
    interior = np.bincount(objects[ndimage.minimum_filter(labels != 0, square)])
    for number in np.flatnonzero(interior > 1):
        # With a margin, which the image's own edge lacks: an object may go on past it.
        box = tuple(slice(max(s.start - 1, 0), s.stop + 1) for s in boxes[number - 1])
        inside = objects[box] == number
        if not inside.all():
            lines[box] |= _cut_object(inside, sampling)
    return lines


def _cut_object(inside: NDArray[np.bool_], sampling: Sequence[float]) -> NDArray[np.bool_]:
    from scipy import ndimage
    from skimage.measure import label
    from skimage.morphology import local_maxima, reconstruction
    from skimage.segmentation import watershed

    depth = ndimage.distance_transform_edt(inside, sampling)
    domes = reconstruction(np.minimum(_NECK * depth, depth - 1).clip(0), depth)
    centres, count = label(local_maxima(domes) & inside, return_num=True)
    if count < 2:
        return np.zeros_like(inside)
    pieces = watershed(-depth, centres, mask=inside, connectivity=inside.ndim)
    lines: NDArray[np.bool_] = inside & (ndimage.maximum_filter(pieces, 3) > pieces)
    return lines
