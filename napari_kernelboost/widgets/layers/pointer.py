"""Leading the user's eye to a place: the view moves there, and a ring marks it."""

import numpy as np

from napari_kernelboost.widgets.layers.links import Links
from napari_kernelboost.widgets.layers.switching import Switcher
from napari_kernelboost.widgets.overlays import Overlay, tint
from napari_kernelboost.widgets.viewport import go_to
from napari_kernelboost.workbench.guidance import PLACE_SIDE, Place

_FINENESS = 4  # the ring's pixels to one of the image's


class Pointer:
    def __init__(self, links: Links, switcher: Switcher) -> None:
        self._viewer, self._links, self._switcher = links.viewer, links, switcher
        self._ring = Overlay(links.viewer)
        self._place: Place | None = None
        self._revision = 0

    def suggest(self, place: Place | None) -> str:
        """Point at a suggested place, and say what to do there."""
        if place is None:
            return "The model is sure everywhere that is not painted. Look for mistakes yourself."
        self.point_at(place)
        return (
            "The model is unsure in the ring. Paint over what it has wrong there, class by class."
        )

    def point_at(self, place: Place) -> None:
        brush = self._links.current
        if brush is None or brush.image is not place.image or brush.layer is None:
            self._switcher.switch_to(place.image)
        if (brush := self._links.current) is None:
            return
        frame, self._place = brush.link.frame, place
        go_to(self._viewer, frame, place.position, 4 * PLACE_SIDE)
        radius = PLACE_SIDE // 2 * _FINENESS
        distance = np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1])
        ring = np.clip(2 - np.abs(distance - radius + 2), 0, 1).astype(np.float32)
        at = dict(zip(frame.label_axes, place.position, strict=True))
        self._ring.show(
            frame,
            "look here",
            ring,
            "YX",
            origin={axis: at[axis] - PLACE_SIDE // 2 for axis in "YX"},
            zoom=dict.fromkeys("YX", 1 / _FINENESS),
            colormap=tint("#ffffff"),
            contrast_limits=(0, 1),
        ).visible = True
        brush.pick_up()

    def update(self, revision: int) -> None:
        """The ring goes once the user has painted, or has turned to another image."""
        brush = self._links.current
        if self._place and (brush is None or brush.image is not self._place.image):
            self.remove()
        elif revision != self._revision:
            self._ring.set(visible=False)
        self._revision = revision

    def remove(self) -> None:
        self._ring.remove()
        self._place = None
