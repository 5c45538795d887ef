"""Choosing the image, how its axes are read, and its strokes layer."""

from itertools import permutations
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_kernelboost.widgets import dialogs
from napari_kernelboost.widgets.controller import Controller
from napari_kernelboost.widgets.controls import Choice, button, column, form, show_text, text_label
from napari_kernelboost.widgets.frames import UNUSED, used_shape
from napari_kernelboost.widgets.layers.brush import Brush, mismatch
from napari_kernelboost.widgets.panels.base import Panel
from napari_kernelboost.widgets.viewport import face

_AXIS_NAMES = {"T": "time points", "Z": "slices", "C": "channels"}
_NO_IMAGE = "Drop an image on napari, or try File > Open Sample > KernelBoost."
_WINDOWED = (
    "This image is very large. Strokes and results show in the frame, which follows the view."
)


class SourcePanel(Panel):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.image = Choice("The image to paint on and to segment. One model can learn from many.")
        self.axes = Choice("What the image's sliders mean. Correct it if it was read wrongly.")
        self.strokes = Choice("The labels layer that you paint on. 0 is unpainted.")
        self.create_button = button(
            "Add a layer to paint on",
            self.act(self._start_strokes),
            "Adds an empty strokes layer that lies exactly on the image.",
        )
        self.note = text_label()
        self._form = form(("Image", self.image), ("Axes", self.axes), ("Strokes", self.strokes))
        column(self._form, self.note, self.create_button, into=self)
        self.image.chosen.connect(
            lambda layer: controller.attempt(controller.switcher.choose, layer)
        )
        self.axes.chosen.connect(lambda axes: controller.attempt(self._set_axes, axes))
        self.strokes.chosen.connect(lambda layer: controller.attempt(self._set_strokes, layer))

    def refresh(self) -> None:
        links = self.controller.links
        brush, labels = links.current, links.labels_choices()
        images = [(layer.name, layer) for layer in links.image_choices()]
        images += [(image.name, image) for image in links.closed_images()]
        self.image.offer(images, brush.link.layers[0] if brush else self.session.current)
        self.strokes.offer([(layer.name, layer) for layer in labels], brush and brush.layer)
        readings = _readings(brush) if brush else []
        self.axes.offer(readings, brush and brush.link.frame.axes.replace(UNUSED, ""))
        self._show_field(self.axes, len(readings) > 1)
        self._show_field(self.strokes, bool(brush and labels))
        self.create_button.setVisible(brush is not None and brush.layer is None)
        show_text(self.note, self._note(brush, labels))

    def _note(self, brush: Brush | None, labels: list[Any]) -> str | None:
        if brush is None:
            return (
                "Its file has not been found. Locate it in Images."
                if self.session.current
                else _NO_IMAGE
            )
        if brush.layer is None and labels and not any(map(brush.link.accepts, labels)):
            return mismatch(labels[-1], brush.link)
        return _WINDOWED if brush.link.is_windowed else None

    def _show_field(self, field: QWidget, is_shown: bool) -> None:
        for widget in (field, self._form.layout().labelForField(field)):
            widget.setVisible(is_shown)

    def _start_strokes(self) -> None:
        image = self.session.current
        question = "Start again, and discard the strokes of the layer that was closed?"
        if image and (not image.is_painted or dialogs.confirm(self, question)):
            self.controller.switcher.start_strokes()

    def _set_axes(self, axes: str) -> None:
        if brush := self.controller.links.current:
            brush.link.set_layers(brush.link.layers, axes)
            face(self.controller.viewer, brush.link.frame)

    def _set_strokes(self, layer: Any) -> None:
        if brush := self.controller.links.current:
            brush.attach(layer)
            brush.pick_up()


def _readings(brush: Brush) -> list[tuple[str, str]]:
    """Each way to name the layer's axes, such as "ZYX: 20 slices"."""
    link = brush.link
    shape, current = used_shape(link.layers[0]), link.frame.axes.replace(UNUSED, "")
    letters = "TZ" if link.layers[0].rgb or len(link.layers) > 1 else "TZC"
    extra = len(shape) - 2
    options = [
        "".join((*others[:at], "YX", *others[at:]))
        for at in range(extra, -1, -1)
        for others in permutations(letters, extra)
    ]

    def describe(axes: str) -> str:
        sizes = zip(axes, shape, strict=True)
        return f"{axes}: " + ", ".join(
            f"{n} {_AXIS_NAMES[a]}" for a, n in sizes if a in _AXIS_NAMES
        )

    return [(describe(axes), axes) for axes in dict.fromkeys([*options, current])]
