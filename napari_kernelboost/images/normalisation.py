"""One rule that brings every image to the brightness and contrast of those that were painted.

Each channel is standardised, so that a brighter or darker copy gives the same result. A channel
that holds little but noise is not: stretching it would turn the noise into objects, so it is
scaled like the painted images instead.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_kernelboost.images.frames import Frame, sample_boxes

_SAMPLED_PIXELS = 30_000
_CLIPPED_SHARE = 0.001  # at each end, so that hot pixels count for nothing
_HOT_PIXELS = 3  # so few samples on a blank background are no objects
_CLEAREST = 30.0  # more structure than this for its noise makes an image no less empty
_FULL, _EMPTY = 0.4, 0.2  # clarity, relative to the painted images'
_LARGEST_VALUE = 1e4  # in standard deviations; keeps every sum finite


class Statistics(NamedTuple):
    """One value a channel."""

    centre: NDArray[np.float64]
    spread: NDArray[np.float64]  # 0 for a constant channel
    clarity: NDArray[np.float64]  # the spread of the structure over that of the noise


def measure(frame: Frame) -> Statistics:
    boxes = sample_boxes(frame.shape)
    area = sum((y.stop - y.start) * (x.stop - x.start) for _, y, x in boxes)
    step = int(np.sqrt(area / _SAMPLED_PIXELS)) | 1  # odd, to miss the period of JPEG and Bayer
    pairs = []
    for box in boxes:
        block = frame.read(box)[:, 0, ::step]
        ends = (block[..., :-1], block[..., 1:]) if block.shape[-1] > 1 else (block, block)
        pairs.append([end[..., ::step].reshape(len(block), -1) for end in ends])
    pixels, neighbours = np.concatenate(pairs, axis=2)
    return Statistics(*np.array(list(map(_measure_channel, pixels, neighbours))).T)


def _is_known(pixels: NDArray[Any]) -> NDArray[np.bool_]:
    """Many programs write the largest float for infinity, or where they have no data."""
    if pixels.dtype.kind != "f":
        return np.ones(pixels.shape, bool)
    known: NDArray[np.bool_] = np.abs(pixels) < np.finfo(pixels.dtype).max
    return known


def _measure_channel(pixels: NDArray[Any], neighbours: NDArray[Any]) -> tuple[float, float, float]:
    known = _is_known(pixels) & _is_known(neighbours)
    pixels, neighbours = pixels[known].astype(np.float64), neighbours[known].astype(np.float64)
    if not pixels.size:
        return 0.0, 0.0, 0.0
    ordered, cut = np.sort(pixels), int(np.ceil(_CLIPPED_SHARE * (pixels.size - 1)))
    low, high = ordered[cut], ordered[-1 - cut]
    if low >= high:  # a blank background, with perhaps a few small objects
        cut = min(_HOT_PIXELS, pixels.size // 100)
        low, high = ordered[cut], ordered[-1 - cut]
    if low == high:
        return low, 0.0, 0.0
    pixels, neighbours = (np.clip([pixels, neighbours], low, high) - low) / (high - low)
    spread = pixels.std()
    noise = np.abs(pixels - neighbours).mean() * np.sqrt(np.pi) / 2  # as if it were Gaussian
    clarity = np.sqrt(max(spread**2 - noise**2, 0)) / max(noise, spread / _CLEAREST)
    return low + pixels.mean() * (high - low), spread * (high - low), clarity


def clearest(measured: Sequence[Statistics]) -> Statistics:
    """The reference that a model keeps: for each channel, its clearest painted image."""
    table = np.array(measured)
    best = table[:, 2].argmax(0)
    return Statistics(*table[best, :, np.arange(len(best))].T)


class Normalisation(NamedTuple):
    centre: NDArray[np.float64]
    spread: NDArray[np.float64]

    @classmethod
    def of(cls, own: Statistics, reference: Statistics) -> "Normalisation":
        clarity = own.clarity / np.maximum(reference.clarity, 1e-9)
        # A reference that is mostly noise itself says nothing about what is empty.
        doubtful = (own.spread < reference.spread) & ((reference.clarity > 1) | (own.spread == 0))
        empty = np.interp(clarity, (_EMPTY, _FULL), (1, 0)) * doubtful
        centre = own.centre + empty * (reference.centre - own.centre)
        spread = own.spread + empty * (reference.spread - own.spread)
        return cls(centre, np.where(spread > 0, spread, np.maximum(np.abs(centre), 1)))

    def apply(self, block: NDArray[Any]) -> NDArray[np.float32]:
        """A C-ordered copy of a (C, ...) block. NaN and infinity become the channel's centre."""
        out = np.empty(block.shape, np.float32)
        exact = np.float32 if block.dtype.itemsize <= 2 else np.float64
        for target, pixels, centre, spread in zip(out, block, *self, strict=True):
            with np.errstate(over="ignore", invalid="ignore"):
                spare = target if exact is np.float32 else None
                values = np.subtract(pixels, centre, dtype=exact, out=spare)
                np.multiply(values, exact(1 / spread), out=target, casting="same_kind")
            if block.dtype.kind == "f":
                target[~_is_known(pixels)] = 0
            np.clip(target, -_LARGEST_VALUE, _LARGEST_VALUE, out=target)
        return out
