"""Keeping napari's layer list and the session's images in step."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from napari.layers import Image, Labels, Layer
from napari.viewer import ViewerModel

from napari_kernelboost.widgets.brush import Brush
from napari_kernelboost.widgets.layer_reading import channel_groups, origin_of, read_layers
from napari_kernelboost.widgets.layer_writing import image_layers
from napari_kernelboost.widgets.link import Link
from napari_kernelboost.widgets.overlays import OVERLAY_KEY, is_overlay, set_visible
from napari_kernelboost.widgets.pairing import pairs
from napari_kernelboost.widgets.viewport import face, fit
from napari_kernelboost.workbench.classes import Classes
from napari_kernelboost.workbench.painted import PaintedImage
from napari_kernelboost.workbench.scanning import Scan
from napari_kernelboost.workbench.workbench import Workbench

_FIRST_CLASSES = {1: "background", 2: "foreground"}


class Links:
    """`set_aside` is told of a painted image that has left training since a layer was closed."""

    def __init__(
        self, viewer: ViewerModel, bench: Workbench, set_aside: Callable[[PaintedImage], None]
    ) -> None:
        self._viewer, self._bench, self._session = viewer, bench, bench.session
        self._set_aside = set_aside
        self._brushes: dict[PaintedImage, Brush] = {}
        self._seen: set[object] = set()
        self._left_out: set[PaintedImage] = set()  # by closing a layer, not by choice
        self._has_named = False
        self._closed: list[PaintedImage] = []

    @property
    def current(self) -> Brush | None:
        return self._brushes.get(self._session.current) if self._session.current else None

    @property
    def can_paint(self) -> bool:
        return self.current is not None and self.current.layer is not None

    def closed_images(self) -> list[PaintedImage]:
        """The session's images that have no layer in the viewer."""
        return [image for image in self._session.images if image not in self._brushes]

    def image_choices(self) -> list[Image]:
        """A layer for each image in the viewer, the first of its channels."""
        groups = [brush.link.layers for brush in self._brushes.values()]
        firsts = [group[0] for group in groups + channel_groups(self.free_images())]
        return [layer for layer in self._viewer.layers if layer in firsts]

    def labels_choices(self) -> list[Labels]:
        """The labels layers that no other image paints on."""
        taken = [brush.layer for brush in self._brushes.values() if brush is not self.current]
        layers = self._viewer.layers
        return [x for x in layers if isinstance(x, Labels) and not is_overlay(x) and x not in taken]

    def free_images(self) -> list[Image]:
        """The image layers that are part of no image of the session."""
        layers = (x for x in self._viewer.layers if isinstance(x, Image) and not is_overlay(x))
        return [layer for layer in layers if not self.is_linked(layer)]

    def mask_choices(self) -> list[Layer]:
        own = self.current.layer if self.current else None
        return [x for x in [*self.labels_choices(), *self.free_images()] if x != own]

    def is_linked(self, layer: Layer) -> bool:
        return any(layer in brush.link.layers for brush in self._brushes.values())

    def sync(self) -> None:
        """Take in the layers that have come and gone."""
        self._drop_closed()
        layers = list(self._viewer.layers)
        new = [x for x in layers if x.unique_id not in self._seen and OVERLAY_KEY not in x.metadata]
        self._seen = {layer.unique_id for layer in layers}
        self._find_missing()
        choices = [x for x in self.image_choices() if OVERLAY_KEY not in x.metadata]
        paired = [
            image for image, labels in pairs(new, choices, layers) if self._pair(image, labels)
        ]
        from_files = [x for x in choices if x in new and (x.source.path or x.source.sample)]
        brush = self.current
        if brush is None:
            wanted = paired or from_files or (choices if self._session.current is None else [])
        else:
            # An image that the user opens takes over. One that another plugin computes does not.
            wanted = from_files or ([] if brush.image.is_painted else paired)
        if wanted:
            self._show(self._brush_of(wanted[-1]).image, alone=False)

    def choose(self, choice: Image | PaintedImage) -> None:
        self.switch_to(choice if isinstance(choice, PaintedImage) else self._brush_of(choice).image)

    def switch_to(self, image: PaintedImage, to_import: bool = False) -> None:
        """Show an image by itself, ready for painting. Its closed layers come back."""
        if not image.picture.missing:
            brush = self._brushes.get(image) or self._reopen(image)
            if brush.layer is None and (to_import or self._session.classes.names):
                self._name_classes(image, {} if to_import else _FIRST_CLASSES)
                brush.create()
            if image in self._left_out:
                self._left_out.remove(image)
                self._session.include(image, True)
        self._show(image, alone=True)

    def start_strokes(self) -> None:
        """Give the current image an empty strokes layer."""
        if (brush := self.current) is None:
            raise ValueError("Open an image first.")
        brush.release()
        brush.image.labels, brush.image.scan = None, Scan.empty(brush.image.picture)
        self._name_classes(brush.image, _FIRST_CLASSES)
        brush.create()
        self._session.include(brush.image, True)

    def forget(self, image: PaintedImage) -> None:
        """Take an image out of the session. Its layers, strokes included, stay in the viewer."""
        self._unlink(image)
        self._left_out.discard(image)
        self._session.remove(image)

    def show_project(self) -> None:
        """Show the images of a project that has just replaced the session."""
        for image in [image for image in self._brushes if image not in self._session.images]:
            set_visible(self._brushes[image].layer, False)
            self._unlink(image)
        self._seen = {layer.unique_id for layer in self._viewer.layers}
        self._find_missing()
        if self._session.current:
            self.switch_to(self._session.current)

    def update(self) -> None:
        for brush in self._brushes.values():
            brush.update()
        # Only once its last strokes have been read is it known whether an image has any.
        while self._closed and not self._session.lane.job:
            image = self._closed.pop()
            if image.is_painted:
                self._set_aside(image)
            elif image not in self._brushes and image in self._session.images:
                self.forget(image)

    def release(self) -> None:
        for image in list(self._brushes):
            self._unlink(image)

    def _name_classes(self, image: PaintedImage, names: dict[int, str]) -> None:
        """The user's first strokes start from these classes, not from none or a sample's."""
        session = self._session
        samples = [other.origin.sample for other in session.images if other.is_painted]
        follows_sample = bool(samples) and all(samples) and not image.origin.sample
        if not session.classes.names or (follows_sample and not self._has_named):
            session.classes, self._has_named = Classes(names), True

    def _show(self, image: PaintedImage, alone: bool) -> None:
        before, brush = self.current, self._brushes.get(image)
        self._session.select(image)
        if brush is None:
            return
        own = [*brush.link.layers, brush.layer]
        others = [b.layer for b in self._brushes.values()]
        others += [x for b in self._brushes.values() for x in b.link.layers if b.image.is_painted]
        if alone:
            others += [x for x in self._viewer.layers if isinstance(x, Image) and not is_overlay(x)]
        for layer in others:
            if layer not in own:
                set_visible(layer, False)
        if not any(layer.visible for layer in brush.link.layers):
            for layer in brush.link.layers:
                layer.visible = True
        set_visible(brush.layer, True)
        if before and before.layer is not None and brush.layer is not None:
            with suppress(ValueError):  # a label too large for this layer
                brush.layer.selected_label = before.layer.selected_label
            brush.layer.brush_size = before.layer.brush_size
        brush.pick_up()
        face(self._viewer, brush.link.frame)
        if before and before is not brush and before.link.frame.shape != brush.link.frame.shape:
            fit(self._viewer, brush.link.frame)

    def _brush_of(self, layer: Image) -> Brush:
        for brush in self._brushes.values():
            if layer in brush.link.layers:
                return brush
        layers = self._group(layer)
        picture, is_guess = read_layers(layers)
        image = self._session.add(PaintedImage(layers[0].name, picture, origin_of(layers)))
        brush = self._link(image, layers)
        brush.link.axes_are_guessed = is_guess
        return brush

    def _group(self, layer: Image) -> list[Image]:
        return next(group for group in channel_groups(self.free_images()) if layer in group)

    def _link(self, image: PaintedImage, layers: list[Image]) -> Brush:
        self._brushes[image] = Brush(Link(self._viewer, self._bench, image, layers))
        return self._brushes[image]

    def _unlink(self, image: PaintedImage) -> None:
        if brush := self._brushes.pop(image, None):
            brush.release()
            brush.link.release()

    def _reopen(self, image: PaintedImage) -> Brush:
        for layers in self._open_copies(image):
            if image.origin.files and origin_of(layers).files == image.origin.files:
                return self._link(image, layers)
        layers = image_layers(image)
        for layer in layers:
            self._seen.add(layer.unique_id)
            self._viewer.add_layer(layer)
        return self._link(image, layers)

    def _open_copies(self, image: PaintedImage) -> Iterator[list[Image]]:
        """The unlinked layers that may hold this image: of its name, and of its shape."""
        for layer in self.image_choices():
            if layer.name == image.name and not self.is_linked(layer):
                with suppress(ValueError):
                    layers = self._group(layer)
                    if read_layers(layers)[0].data.shape == image.picture.data.shape:
                        yield layers

    def _find_missing(self) -> None:
        for image in [image for image in self._session.images if image.picture.missing]:
            if layers := next(self._open_copies(image), None):
                data = read_layers(layers)[0].data
                self._session.set_picture(image, replace(image.picture, data=data))
                image.origin = origin_of(layers)
                self._link(image, layers)
                self.switch_to(image)

    def _drop_closed(self) -> None:
        layers = self._viewer.layers
        for image, brush in list(self._brushes.items()):
            if brush.link.mask_layer is not None and brush.link.mask_layer not in layers:
                brush.link.set_mask(None)
            is_open = all(layer in layers for layer in brush.link.layers)
            if is_open and (brush.layer is None or brush.layer in layers):
                continue
            if image.included:
                self._left_out.add(image)
            self._session.include(image, False)
            self._session.labels_edited(image)
            self._closed.append(image)
            brush.release()
            if not is_open:
                self._unlink(image)
                if image is self._session.current:
                    self._session.select(None)

    def _pair(self, layer: Image, labels: Labels) -> bool:
        """Give new labels to their image, unless it has strokes already."""
        if any(labels == brush.layer for brush in self._brushes.values()):
            return False
        with suppress(ValueError):  # they do not fit after all, which the Paint tab then says
            brush = self._brush_of(layer)
            if (old := brush.layer) is None or (brush.is_ours and not brush.image.is_painted):
                brush.attach(labels)
                if old is not None:
                    self._viewer.layers.remove(old)
                return True
        return False
