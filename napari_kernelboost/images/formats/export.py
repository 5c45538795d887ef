"""What every format's writer is given."""

from dataclasses import dataclass
from typing import Any

from napari_kernelboost.images.lazy import View

# The side of a tile in the files that we write.
TILE = 512


@dataclass(frozen=True)
class Export:
    """A segmentation, or probabilities with a channel for each class.

    Attributes
    ----------
    pixel_size
        Micrometres for each spatial axis, or empty.
    colors
        "#rrggbb" by label value, or by channel.
    names
        Of the channels.
    """

    data: Any
    axes: str
    pixel_size: dict[str, float]
    colors: dict[int, str]
    names: list[str]

    @property
    def is_segmentation(self) -> bool:
        return "C" not in self.axes

    def arranged(self, order: str) -> tuple[View, str]:
        """The data and its axes, with these in the given order."""
        axes = "".join(axis for axis in order if axis in self.axes)
        return View(self.data, [self.axes.index(axis) for axis in axes]), axes
