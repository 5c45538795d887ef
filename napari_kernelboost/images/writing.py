"""Exporting segmentations and probabilities, with their colours and pixel size.

The ending chooses TIFF or OME-Zarr. NumPy, zarr and dask arrays are all written by parts,
and the file appears only when it is whole.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from napari_kernelboost.images.atomic import PathLike, atomic_path
from napari_kernelboost.images.axes import check_axes
from napari_kernelboost.images.colors import class_colors, default_name
from napari_kernelboost.images.formats.export import TILE, Export
from napari_kernelboost.images.label_values import label_dtype, label_values
from napari_kernelboost.images.lazy import Mapped
from napari_kernelboost.images.scratch import scratch_array

_WRITERS = {".tif": "tiff_writing", ".tiff": "tiff_writing", ".zarr": "ome_zarr_writing"}


def write_segmentation(
    path: PathLike,
    labels: Any,
    axes: str,
    spacing: Sequence[float] | None = None,
    colors: Mapping[int, str] | None = None,
) -> None:
    """Write label values as they are, in the smallest type that holds them.

    `axes` may be the image's: a C in them is ignored. `spacing` is in micrometres, in ZYX order.
    """
    axes = check_axes(axes.upper().replace("C", ""), labels.shape)
    _write(path, Export(labels, axes, _pixel_size(axes, spacing), dict(colors or {}), []))


def write_probabilities(
    path: PathLike,
    probabilities: Any,
    axes: str,
    spacing: Sequence[float] | None = None,
    names: Sequence[str] | None = None,
    colors: Sequence[str] | None = None,
) -> None:
    """Write an array of shape (classes, ...) with a channel for each class."""
    axes = check_axes("C" + axes.upper().replace("C", ""), probabilities.shape)
    numbers = range(1, probabilities.shape[0] + 1)
    by_channel = dict(enumerate(colors or class_colors(numbers, None)))
    names = names or list(map(default_name, numbers))
    _write(path, Export(probabilities, axes, _pixel_size(axes, spacing), by_channel, list(names)))


def _pixel_size(axes: str, spacing: Sequence[float] | None) -> dict[str, float]:
    if spacing is None:
        return {}
    return dict(zip([axis for axis in "ZYX" if axis in axes], map(float, spacing), strict=True))


def _write(path: PathLike, export: Export) -> None:
    module = _WRITERS.get(Path(path).suffix.lower())
    if module is None:
        raise ValueError(f"{Path(path).name} must end in one of {', '.join(_WRITERS)}.")
    with atomic_path(path) as temporary:
        if hasattr(export.data, "__dask_graph__"):
            export = replace(export, data=_computed(export, temporary.with_name("computed")))
        if export.is_segmentation:
            export = _with_label_type(export)
        import_module(f"{__package__}.formats.{module}").write(temporary, export)


def _computed(export: Export, path: Path) -> Any:
    """Compute each chunk once, since the writers go plane by plane."""
    data = export.data
    stored = scratch_array(path, data.shape, export.axes, data.dtype)
    in_plane = [i for i, axis in enumerate(export.axes) if axis in "YX"]
    aligned = data.rechunk({i: -(-data.chunksize[i] // TILE) * TILE for i in in_plane})
    aligned.store(stored, lock=False)
    return stored


def _with_label_type(export: Export) -> Export:
    """With the smallest type, and a colour for each label that it holds."""
    labels = sorted(label_values(export.data) - {0})
    dtype = label_dtype([0, *labels])
    return replace(
        export,
        data=Mapped(export.data, lambda piece: piece.astype(dtype, copy=False)),
        colors=dict(zip(labels, class_colors(labels, export.colors), strict=True)),
    )
