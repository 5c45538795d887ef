"""Telling which labels layer holds strokes, and for which image."""

from collections.abc import Sequence

from napari.layers import Image, Labels, Layer

from napari_kernelboost.widgets.frames import used_shape

_STROKE_WORDS = ("stroke", "scribble", "annotation")
_OTHER_WORDS = ("mask", "truth")


def pairs(
    new: Sequence[Layer], images: Sequence[Image], layers: Sequence[Layer]
) -> list[tuple[Image, Labels]]:
    """New labels with their images, in the images' order and then the likeliest strokes first."""
    found = [(_owner_of(labels, images, layers), labels) for labels in _likeliest_strokes(new)]
    owned = [(image, labels) for image, labels in found if image is not None]
    return sorted(owned, key=lambda pair: layers.index(pair[0]))


def _likeliest_strokes(layers: Sequence[Layer]) -> list[Labels]:
    """The layers that may hold strokes: those named so first, then from the top down."""
    labels = [x for x in reversed(layers) if isinstance(x, Labels) and not x.multiscale]
    labels = [x for x in labels if _says(x, _STROKE_WORDS) or not _says(x, _OTHER_WORDS)]
    return sorted(labels, key=lambda layer: not _says(layer, _STROKE_WORDS))


def _owner_of(labels: Labels, images: Sequence[Image], layers: Sequence[Layer]) -> Image | None:
    """The image of a fitting shape that `labels` is named after, or else is seen on."""
    at = layers.index(labels)

    def closeness(image: Image) -> tuple[int, ...]:
        return (
            len(image.name) * labels.name.startswith(image.name),
            used_shape(image) == used_shape(labels),
            layers.index(image) < at,
            image.visible,
            -abs(layers.index(image) - at),
        )

    return max((x for x in images if _could_label(labels, x)), key=closeness, default=None)


def _says(layer: Layer, words: Sequence[str]) -> bool:
    return any(word in layer.name.lower() for word in words)


def _could_label(labels: Labels, image: Image) -> bool:
    shape = used_shape(image)
    without_one = [shape[:axis] + shape[axis + 1 :] for axis in range(len(shape))]
    return used_shape(labels) in (shape, *without_one)
