"""An image's pixels, and how to read them."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_kernelboost.images.axes import axis_size, check_axes, label_shape
from napari_kernelboost.images.region_array import RegionArray
from napari_kernelboost.regions import Region, Shape
from napari_kernelboost.workbench.arrays import ChannelStack


class MissingPixels(RegionArray):
    """Stands in for an image whose file has not been found."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape, np.uint8)

    def read(self, region: Region) -> NDArray[Any]:
        raise ValueError("The image has not been found. Locate it in the Images tab.")


@dataclass(frozen=True, eq=False)
class Picture:
    """Never changed, only replaced, so that identity tells whether a result is still right."""

    data: Any
    axes: str
    spacing: tuple[float, ...] | None = None  # micrometres, in ZYX order

    def __post_init__(self) -> None:
        check_axes(self.axes, self.data.shape)
        if self.spacing is not None and (
            len(self.spacing) != len(self.spatial_axes)
            or not all(0 < size < math.inf for size in self.spacing)
        ):
            axes = ", ".join(self.spatial_axes)
            raise ValueError(f"The pixel size needs one positive number for each of {axes}.")

    @property
    def label_axes(self) -> str:
        return self.axes.replace("C", "")

    @property
    def spatial_axes(self) -> str:
        return "ZYX" if "Z" in self.axes else "YX"

    @property
    def label_shape(self) -> Shape:
        return label_shape(self.data.shape, self.axes)

    @property
    def n_channels(self) -> int:
        return self.length("C")

    @property
    def missing(self) -> bool:
        return isinstance(self.data, MissingPixels)

    @property
    def in_memory(self) -> bool:
        parts = self.data.channels if isinstance(self.data, ChannelStack) else [self.data]
        return all(isinstance(part, np.ndarray) for part in parts)

    def length(self, axis: str) -> int:
        return axis_size(self.data.shape, self.axes, axis)

    def fits(self, shape: Shape) -> bool:
        """Whether labels of this shape suit the image. They may have its channel axis too."""
        if len(shape) == len(self.axes):
            shape = label_shape(shape, self.axes)
        return tuple(shape) == self.label_shape


@dataclass(frozen=True)
class Origin:
    """Where an image came from: one file, a file for each channel, a sample, or nowhere."""

    files: tuple[Path, ...] = ()
    sample: str | None = None


@dataclass(frozen=True, eq=False)
class Mask:
    """The part of an image that counts: where `data`, shaped like its labels, is not 0."""

    data: Any

    def __getitem__(self, region: Region) -> NDArray[np.bool_]:
        return np.asarray(np.asarray(self.data[region]) != 0)
