"""Reading OME-Zarr 0.1 to 0.5 at full resolution, and bare zarr arrays."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import zarr

from napari_kernelboost.images.formats.stored import UNSTATED, Stored, known_axes, micrometres
from napari_kernelboost.images.lazy import Opened

_AXIS_TYPES = {"time": "T", "channel": "C"}


def read(path: Path, scene: int) -> Stored:
    node: Any = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        names = getattr(node.metadata, "dimension_names", None) or UNSTATED * node.ndim
        return Stored(_lazy(path, node), known_axes(names))
    n_scenes = 1
    if "bioformats2raw.layout" in _attributes(node):
        n_scenes = sum(name.isdigit() for name in node.group_keys())
        node = node[str(scene)]
    if "multiscales" not in _attributes(node):
        raise ValueError("it is a zarr group, not an image. Name one of the images inside it.")
    pyramid = _attributes(node)["multiscales"][0]
    level = pyramid["datasets"][0]
    # Before version 0.4 an axis was only a name, and before 0.3 there were always five.
    described = [a if isinstance(a, dict) else {"name": a} for a in pyramid.get("axes", "tczyx")]
    axes = known_axes(_AXIS_TYPES.get(axis.get("type", ""), axis["name"]) for axis in described)
    scales = [
        transform["scale"]
        for owner in (pyramid, level)
        for transform in owner.get("coordinateTransformations", [])
        if transform["type"] == "scale"
    ]
    pixel_size = {
        letter: micrometres(math.prod(scale[index] for scale in scales), axis.get("unit"))
        for index, (letter, axis) in enumerate(zip(axes, described, strict=True))
    }
    return Stored(_lazy(path, node[level["path"]]), axes, pixel_size, n_scenes=n_scenes)


def _attributes(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


def _lazy(path: Path, array: Any) -> Opened:
    return Opened(partial(zarr.open_array, path / array.path, mode="r"), array.shape, array.dtype)
