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
_GAMMA = 0.35  # the centre outweighs the rest by far, and would be all that a linear scale shows
_INSET_GROUND, _LARGEST_INSET = 0.7, 0.25  # its least opacity, and its share of the image's side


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
    look = {} if "colormap" in style else {"colormap": _glow(), "gamma": _GAMMA}
    style = {**look, "contrast_limits": limits, **style}
    layer = overlay.show(frame, name, heat, axes, origin=origin, zoom=zoom, **style)
    layer.contrast_limits_range = layer.contrast_limits = style["contrast_limits"]
    return layer


def _in_corner(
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
        room = int(_LARGEST_INSET * (span.stop - span.start) / zoom[axis]) // 2
        radius = min(int(np.searchsorted(within, _SHOWN_SHARE * within[-1])), room)
        heat = heat.take(np.arange(middle - radius, middle + radius + 1), dimension)
        centre[axis] = span.start + radius * zoom[axis]
    return heat, centre


def heatmap_zoom(axes: str, resampled: Sequence[float] | None) -> dict[str, float]:
    """The image's pixels to one of the model's, along each of these last axes of ZYX."""
    factors = list(resampled or [1.0] * len(axes))[-len(axes) :]
    return {axis: 1 / factor for axis, factor in zip(axes, factors, strict=True)}


def show_inset(
    overlay: Overlay,
    frame: LayerFrame,
    name: str,
    locations: NDArray[Any],
    window: Mapping[str, slice],
    resampled: Sequence[float] | None,
) -> None:
    """Show a location map in a frame on a dark ground, so that it cannot pass for a finding."""
    heat, centre = _in_corner(locations, window, resampled)
    look = {"colormap": _glow(_INSET_GROUND), "gamma": _GAMMA}
    box = show_heatmap(overlay, frame, name, heat, centre, resampled, **look).bounding_box
    if not box.visible:
        box.update({"visible": True, "points": False, "line_color": "white", "line_thickness": 1})


@cache
def _glow(least_opacity: float = 0) -> Colormap:
    """Inferno, fading out where little is read, so that the image shows through."""
    levels = np.linspace(0, 1, 256)
    colors = ensure_colormap("inferno").map(levels if least_opacity else 0.2 + 0.8 * levels)
    colors[:, 3] = np.clip(levels * 3.5 - 0.15, least_opacity, 1)
    return Colormap(colors, name=f"filter locations {least_opacity:g}")
