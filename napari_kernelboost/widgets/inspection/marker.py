"""The pixel that heatmaps are drawn around. A click moves it, and so does dragging it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.layers import Layer
from napari.utils.colormaps import Colormap
from napari.viewer import ViewerModel
from numpy.typing import NDArray
from qtpy.QtCore import QObject, Signal

from napari_kernelboost.regions import centre_of
from napari_kernelboost.widgets.frames import LayerFrame
from napari_kernelboost.widgets.inspection.case import Case
from napari_kernelboost.widgets.overlays import Overlay, keeping_selection, place
from napari_kernelboost.widgets.viewport import visible_region

_SMALLEST_RADIUS, _SHARE_OF_IMAGE, _FINENESS = 8, 0.02, 48
_SLIP = 4  # screen pixels that a click may move


class Marker(QObject):
    moved = Signal()

    def __init__(self, viewer: ViewerModel, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer, self.overlay = viewer, Overlay(viewer)
        self._case: Case | None = None
        self._at: dict[str, int] | None = None
        self._earlier: Layer | None = None  # the layer that was selected before the marker
        self._is_out = False

    def set_case(self, case: Case | None) -> None:
        """The marker keeps its place for a new model of the same image."""
        if not (case and self._case and _same(case.frame, self._case.frame)):
            self.put_away()
            self.overlay.remove()
            self._at = None
        self._case = case

    def place(self, case: Case) -> dict[str, int]:
        """By axis. At first it is in the middle of the view."""
        if self._at is None:
            centre = centre_of(visible_region(self._viewer, case.frame))
            self._at = dict(zip(case.frame.label_axes, centre, strict=True))
        return self._at

    def move_to(self, world: Any) -> None:
        if self._case is None:
            return
        frame, pixel = self._case.frame, self._case.frame.to_pixels(world)
        at = {a: min(max(round(pixel[a]), 0), frame.length(a) - 1) for a in frame.label_axes}
        if at != self._at:
            self._at = at
            self.moved.emit()
            self.show()

    def show(self, over: Layer | None = None) -> None:
        """On coming into view it takes the selection, so that a click paints nothing."""
        if (case := self._case) is None:
            return
        axes, radius, layer = case.frame.label_axes, _radius(case.frame), self.overlay.layer
        origin = {a: at - radius * (a in "YX") for a, at in self.place(case).items()}
        zoom, layers = dict.fromkeys("YX", radius / _FINENESS), self._viewer.layers
        if layer is None:
            self._is_out = False
            layer = self.overlay.show(
                case.frame,
                case.layer_name("marker"),
                _cross()[tuple(slice(None) if axis in "YX" else None for axis in axes)],
                axes,
                origin=origin,
                zoom=zoom,
                colormap=Colormap([[0, 0, 0, 0], [0, 0, 0, 1], [1, 1, 1, 1]], name="marker"),
                contrast_limits=(0, 1),
            )
            layer.mouse_drag_callbacks.append(self._on_press)
        place(layer, case.frame.placement(layer.ndim, axes, origin, zoom))
        if over is not None and layers.index(over) > layers.index(layer):
            with keeping_selection(self._viewer):
                layers.move(layers.index(layer), layers.index(over) + 1)
        if not self._is_out:
            self.pick_up()

    def pick_up(self, *_: object) -> None:
        selection, self._is_out = self._viewer.layers.selection, True
        if (layer := self.overlay.layer) is None:
            self.show()
        elif selection.active != layer:
            self._earlier, selection.active = selection.active, layer
        self.overlay.set(visible=True)

    def put_away(self) -> None:
        """Hidden, not removed: napari collects all garbage when a layer goes."""
        layers, layer = self._viewer.layers, self.overlay.layer
        if layer is not None and layers.selection.active == layer and self._earlier in layers:
            layers.selection.active = self._earlier
        self.overlay.set(visible=False)
        self._earlier, self._is_out = None, False

    def _on_press(self, layer: Layer, event: Any) -> Iterator[None]:
        # In a 3-D view a click names no one pixel.
        if self._case is None or self._viewer.dims.ndisplay == 3 or event.button != 1:
            return
        frame, start = self._case.frame, np.array(event.pos)
        pixel, at = frame.to_pixels(event.position), self.place(self._case)
        is_held = np.hypot(pixel["Y"] - at["Y"], pixel["X"] - at["X"]) <= _radius(frame)
        layer.mouse_pan, has_slipped = not is_held, False
        yield
        while event.type == "mouse_move":
            has_slipped |= bool(np.abs(event.pos - start).max() > _SLIP)
            if is_held:
                self.move_to(event.position)
            yield
        layer.mouse_pan = True
        if not has_slipped:
            self.move_to(event.position)


def _same(frame: LayerFrame, other: LayerFrame) -> bool:
    return bool(
        frame.layer == other.layer and (frame.axes, frame.shape) == (other.axes, other.shape)
    )


def _radius(frame: LayerFrame) -> float:
    return max(_SMALLEST_RADIUS, _SHARE_OF_IMAGE * min(max(map(frame.length, "YX")), 2048))


def _cross() -> NDArray[np.float32]:
    """Four white ticks with dark edges, which show on any image and leave the middle free."""
    y, x = np.abs(np.indices((2 * _FINENESS + 1,) * 2) - _FINENESS)
    along, across = np.abs(np.maximum(y, x) - 0.7 * _FINENESS) / 0.3 / _FINENESS, np.minimum(y, x)
    edge, core = (along <= 1) & (across <= 3), (along <= 0.88) & (across <= 1)
    return np.select([core, edge], [1, 0.5]).astype(np.float32)
