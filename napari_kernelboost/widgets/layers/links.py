"""Which of the viewer's layers belong to which image of the session."""

from collections.abc import Iterator
from contextlib import suppress

from napari.layers import Image, Labels, Layer
from napari.viewer import ViewerModel

from napari_kernelboost.widgets.layer_reading import (
    channel_groups,
    is_unscaled,
    origin_of,
    read_layers,
)
from napari_kernelboost.widgets.layers.brush import Brush
from napari_kernelboost.widgets.layers.link import Link
from napari_kernelboost.widgets.overlays import is_overlay
from napari_kernelboost.workbench.painted import PaintedImage
from napari_kernelboost.workbench.workbench import Workbench


class Links:
    def __init__(self, viewer: ViewerModel, bench: Workbench) -> None:
        self.viewer, self.bench, self.session = viewer, bench, bench.session
        self.brushes: dict[PaintedImage, Brush] = {}
        self.seen: set[object] = set()  # the ids of layers that are no longer news

    @property
    def current(self) -> Brush | None:
        return self.brushes.get(self.session.current) if self.session.current else None

    def closed_images(self) -> list[PaintedImage]:
        """The session's images that have no layer in the viewer."""
        return [image for image in self.session.images if image not in self.brushes]

    def image_choices(self) -> list[Image]:
        """A layer for each image in the viewer, the first of its channels."""
        groups = [brush.link.layers for brush in self.brushes.values()] + self._free_groups()
        firsts = {group[0].unique_id for group in groups}
        return [layer for layer in self.viewer.layers if layer.unique_id in firsts]

    def labels_choices(self) -> list[Labels]:
        """The labels layers that no other image paints on."""
        taken = [brush.layer for brush in self.brushes.values() if brush is not self.current]
        return [layer for layer in self._users_layers(Labels) if layer not in taken]

    def spare_images(self) -> list[Image]:
        """The image layers that could serve the current image as a channel or a mask."""
        used = [b for b in self.brushes.values() if b is self.current or b.image.is_painted]
        taken = [layer for brush in used for layer in brush.link.layers]
        return [layer for layer in self._users_layers(Image) if layer not in taken]

    def shows_pixel_sizes(self, beside: PaintedImage) -> bool | None:
        """Whether the other images of known pixel size are drawn to it; None if there are none.

        napari's own reader draws in pixels. A mix of both gives a stack hundreds of slider steps.
        """
        others = [b for i, b in self.brushes.items() if i is not beside and i.picture.spacing]
        return not is_unscaled(others[0].link.layers[0]) if others else None

    def claim(self, layer: Layer) -> None:
        """A layer that has become a channel or a mask is no longer an image of its own."""
        if (brush := self._owner(layer)) and brush is not self.current:
            if brush.is_ours and brush.layer is not None:
                self.viewer.layers.remove(brush.layer)
            self.unlink(brush.image)
            self.session.remove(brush.image)

    def brush_of(self, layer: Image) -> Brush:
        """The brush of a layer's image, which joins the session if it is new."""
        owners = [brush for brush in self.brushes.values() if layer == brush.link.layers[0]]
        if owners:
            return owners[0]
        layers = next(group for group in self._free_groups() if layer in group)
        picture, is_guess = read_layers(layers)
        image = self.session.add(PaintedImage(layers[0].name, picture, origin_of(layers)))
        brush = self.link(image, layers)
        brush.link.axes_are_guessed = is_guess
        return brush

    def open_copies(self, image: PaintedImage) -> Iterator[list[Image]]:
        """The unlinked layers that may hold this image: of its name, and of its shape."""
        for layers in self._free_groups():
            with suppress(ValueError):
                shape = image.picture.data.shape
                if layers[0].name == image.name and read_layers(layers)[0].data.shape == shape:
                    yield layers

    def link(self, image: PaintedImage, layers: list[Image]) -> Brush:
        self.seen.update(layer.unique_id for layer in layers)
        self.brushes[image] = Brush(Link(self.viewer, self.bench, image, layers))
        return self.brushes[image]

    def unlink(self, image: PaintedImage) -> None:
        if brush := self.brushes.pop(image, None):
            brush.release()
            brush.link.release()

    def release(self) -> None:
        for image in list(self.brushes):
            self.unlink(image)

    def _owner(self, layer: Layer) -> Brush | None:
        others_first = sorted(self.brushes.values(), key=lambda brush: brush is self.current)
        return next((brush for brush in others_first if layer in brush.link.layers), None)

    def _users_layers(self, kind: type[Layer]) -> list[Layer]:
        return [x for x in self.viewer.layers if isinstance(x, kind) and not is_overlay(x)]

    def _free_groups(self) -> list[list[Image]]:
        linked = {x.unique_id for brush in self.brushes.values() for x in brush.link.layers}
        return channel_groups([x for x in self._users_layers(Image) if x.unique_id not in linked])
