"""An image as the engine sees it: normalised, and at the model's pixel size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_kernelboost.images.axes import axis_size
from napari_kernelboost.images.frames import Frame
from napari_kernelboost.images.normalisation import Normalisation
from napari_kernelboost.images.resampling import resample, resampled_shape
from napari_kernelboost.limits import MAX_CHANNELS, MAX_RESAMPLING
from napari_kernelboost.regions import Region, Shape

Spacing = tuple[float, ...]
_TINY = 1e-30  # keeps the ratio of any two pixel sizes finite
_SAME_SIZE = 0.02  # pixel sizes closer than this are rounding in the metadata


@dataclass(frozen=True, eq=False)
class Scene:
    frame: Frame
    normalisation: Normalisation
    factors: tuple[float, ...] = (1.0, 1.0, 1.0)  # the model's pixels for each of the image's

    @property
    def shape(self) -> Shape:
        return resampled_shape(self.frame.shape, self.factors)

    def read(self, box: Region) -> NDArray[np.float32]:
        def normalised(part: Region) -> NDArray[np.float32]:
            return self.normalisation.apply(self.frame.read(part))

        return np.ascontiguousarray(resample(normalised, self.frame.shape, self.factors, box))

    def locate(self, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        """(n, 3) pixels of the image, as pixels of the scene."""
        moved = ((positions + 0.5) * self.factors).astype(np.int64)
        return np.minimum(moved, np.subtract(self.shape, 1))


def as_image(image: Any) -> Any:
    """The image itself if it can be sliced lazily, else an array. Refuses what holds no pixels."""
    if not (hasattr(image, "shape") and hasattr(image, "dtype")):
        image = np.asarray(image)
    if np.dtype(image.dtype).kind not in "biuf":
        raise ValueError(f"An image must hold real numbers, not {image.dtype}.")
    if len(image.shape) < 2 or 0 in image.shape:
        raise ValueError(f"An array of shape {tuple(image.shape)} is not an image.")
    return image


def count_channels(shape: Shape, axes: str) -> int:
    count = axis_size(shape, axes, "C")
    if count > MAX_CHANNELS:
        raise ValueError(
            f"Read as {axes}, the image has {count} channels; the limit is {MAX_CHANNELS}."
        )
    return count


def check_spacing(spacing: Sequence[float] | float | None, axes: str) -> Spacing | None:
    """One size for each spatial axis, in ZYX order."""
    if spacing is None:
        return None
    spatial = [axis for axis in "ZYX" if axis in axes]
    sizes = np.full(len(spatial), spacing) if np.ndim(spacing) == 0 else np.asarray(spacing)
    numbers = sizes.dtype.kind in "iuf" and sizes.shape == (len(spatial),)
    if not (numbers and np.all((sizes > _TINY) & (sizes < 1 / _TINY))):
        raise ValueError(
            f"spacing={spacing!r} must be one positive size for each of {', '.join(spatial)}."
        )
    return tuple(map(float, sizes))


def size_factors(own: Spacing | None, wanted: Spacing | None, in_depth: bool) -> tuple[float, ...]:
    """(z, y, x) factors that bring one pixel size to another. Slices only count `in_depth`."""
    factors = [1.0, 1.0, 1.0]
    if own is not None and wanted is not None:
        for axis in range(-min(len(own), len(wanted), 3 if in_depth else 2), 0):
            ratio = own[axis] / wanted[axis]
            factors[axis] = 1.0 if abs(ratio - 1) < _SAME_SIZE else ratio
    if not all(1 / MAX_RESAMPLING <= factor <= MAX_RESAMPLING for factor in factors):
        raise ValueError(
            f"The image's pixel size {own} is over {MAX_RESAMPLING} times off the model's "
            f"{wanted}. Check its units, or train on images of this kind."
        )
    return tuple(factors)
