"""A map of where filters look, drawn on the image at its true size."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from napari.layers import Layer
from napari.utils.colormaps import Colormap, ensure_colormap
from numpy.typing import NDArray

from napari_kernelboost.widgets.frames import LayerFrame
from napari_kernelboost.widgets.overlays import Overlay

_SHOWN_SHARE = 0.995  # of a map's weight, along each axis


def show_heatmap(
    overlay: Overlay,
    frame: LayerFrame,
    name: str,
    heat: NDArray[Any],
    centre: Mapping[str, float],
    resampled: Sequence[float] | None = None,
    **style: Any,
) -> Layer:
    """Show a YX or ZYX `heat` around the image's pixel `centre`, given by axis.

    `resampled` is the prediction's. Along the axes that it lacks, the map shows everywhere.
    """
    axes = "ZYX"[-heat.ndim :]
    zoom = heatmap_zoom(axes, resampled)
    origin = {a: centre[a] - size // 2 * zoom[a] for a, size in zip(axes, heat.shape, strict=True)}
    top = float(np.abs(heat).max()) or 1.0
    limits = (-top if heat.min() < 0 else 0.0, top)
    # The centre outweighs the rest by far, and would be all that a linear scale shows.
    look = {} if "colormap" in style else {"colormap": _glow(), "gamma": 0.35}
    style = {**look, "contrast_limits": limits, **style}
    layer = overlay.show(frame, name, heat, axes, origin=origin, zoom=zoom, **style)
    layer.contrast_limits_range = layer.contrast_limits = style["contrast_limits"]
    return layer


def in_corner(
    locations: NDArray[Any], window: Mapping[str, slice], resampled: Sequence[float] | None
) -> tuple[NDArray[Any], dict[str, float]]:
    """A map seen from above and without its faint rim, and the centre that puts it where it
    hides least: in the corner of `window`."""
    heat = locations.sum(0) if locations.ndim == 3 else locations
    zoom, centre = heatmap_zoom("YX", resampled), {}
    for dimension, axis in enumerate("YX"):
        middle, span = heat.shape[dimension] // 2, window[axis]
        profile = heat.sum(1 - dimension)
        within = np.bincount(np.abs(np.arange(len(profile)) - middle), profile).cumsum()
        room = max(int((span.stop - span.start) / zoom[axis] - 1) // 2, 0)
        radius = min(int(np.searchsorted(within, _SHOWN_SHARE * within[-1])), room)
        heat = heat.take(np.arange(middle - radius, middle + radius + 1), dimension)
        centre[axis] = span.start + radius * zoom[axis]
    return heat, centre


def heatmap_zoom(axes: str, resampled: Sequence[float] | None) -> dict[str, float]:
    """The image's pixels to one of the model's, along each of these last axes of ZYX."""
    factors = list(resampled or [1.0] * len(axes))[-len(axes) :]
    return {axis: 1 / factor for axis, factor in zip(axes, factors, strict=True)}


@cache
def _glow() -> Colormap:
    """Inferno, fading out where little is read, so that the image shows through."""
    levels = np.linspace(0, 1, 256)
    colors = ensure_colormap("inferno").map(0.2 + 0.8 * levels)
    colors[:, 3] = np.clip(levels * 3.5 - 0.15, 0, 1)
    return Colormap(colors, name="filter locations")
