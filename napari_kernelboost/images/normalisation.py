"""One rule that brings every image to the brightness and contrast of those that were painted.

Each channel is standardised, so that a brighter or darker copy gives the same result. That goes
wrong where the content differs and not the light: it stretches the noise of an empty field into
objects, and dims the objects of one that is crowded or holds bright debris. Those are scaled like
the painted images instead.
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
_CROWDED = (0.6, 0.9)  # how much further the mean has moved than the extremes, in spreads
_RELIT = (0.5, 0.8)  # how far the extremes have moved
_DEBRIS = (1.3, 1.6)  # the spread, over what the gain accounts for
_LARGEST_VALUE = 1e4  # in standard deviations; keeps every sum finite


class Statistics(NamedTuple):
    """One value a channel."""

    centre: NDArray[np.float64]
    spread: NDArray[np.float64]  # 0 for a constant channel
    clarity: NDArray[np.float64]  # the spread of the structure over that of the noise
    low: NDArray[np.float64]
    median: NDArray[np.float64]  # mostly the background
    high: NDArray[np.float64]

    @property
    def noise(self) -> NDArray[np.float64]:
        noise: NDArray[np.float64] = self.spread / np.hypot(self.clarity, 1)
        return noise


def measure(frame: Frame, skip_zeros: bool = False) -> Statistics:
    boxes = sample_boxes(frame.shape)
    area = sum((y.stop - y.start) * (x.stop - x.start) for _, y, x in boxes)
    step = int(np.sqrt(area / _SAMPLED_PIXELS)) | 1  # odd, to miss the period of JPEG and Bayer
    pairs = []
    for box in boxes:
        block = frame.read(box)[:, 0, ::step]
        ends = (block[..., :-1], block[..., 1:]) if block.shape[-1] > 1 else (block, block)
        pairs.append([end[..., ::step].reshape(len(block), -1) for end in ends])
    pixels, neighbours = np.concatenate(pairs, axis=2)
    if skip_zeros:
        kept = pixels.any(0) & neighbours.any(0)
        pixels, neighbours = pixels[:, kept], neighbours[:, kept]
    return Statistics(*np.array(list(map(_measure_channel, pixels, neighbours))).T)


def without_padding(frame: Frame, own: Statistics, reference: Statistics) -> Statistics:
    """Leave out the zeros around a mosaic or a turned image, if the painted images have none."""
    if own.low.any() or not np.all(reference.low > 0):
        return own
    inside = measure(frame, skip_zeros=True)
    # Where values run right down to zero, it is a clipped background and no padding.
    return inside if np.all((inside.low > inside.noise) & (inside.spread > 0)) else own


def _is_known(pixels: NDArray[Any]) -> NDArray[np.bool_]:
    """Many programs write the largest float for infinity, or where they have no data."""
    if pixels.dtype.kind != "f":
        return np.ones(pixels.shape, bool)
    known: NDArray[np.bool_] = np.abs(pixels) < np.finfo(pixels.dtype).max
    return known


def _measure_channel(pixels: NDArray[Any], neighbours: NDArray[Any]) -> tuple[float, ...]:
    known = _is_known(pixels) & _is_known(neighbours)
    pixels, neighbours = pixels[known].astype(np.float64), neighbours[known].astype(np.float64)
    if not pixels.size:
        return (0.0,) * len(Statistics._fields)
    ordered, cut = np.sort(pixels), int(np.ceil(_CLIPPED_SHARE * (pixels.size - 1)))
    low, high = ordered[cut], ordered[-1 - cut]
    if low >= high:  # a blank background, with perhaps a few small objects
        cut = min(_HOT_PIXELS, pixels.size // 100)
        low, high = ordered[cut], ordered[-1 - cut]
    if low == high:
        return low, 0.0, 0.0, low, low, low
    pixels, neighbours = (np.clip([pixels, neighbours], low, high) - low) / (high - low)
    spread = pixels.std()
    noise = np.abs(pixels - neighbours).mean() * np.sqrt(np.pi) / 2  # as if it were Gaussian
    clarity = np.sqrt(max(spread**2 - noise**2, 0)) / max(noise, spread / _CLEAREST)
    centre, median = low + pixels.mean() * (high - low), ordered[len(ordered) // 2]
    return centre, spread * (high - low), clarity, low, median, high


def clearest(measured: Sequence[Statistics]) -> Statistics:
    """The reference that a model keeps: for each channel, its clearest painted image."""
    table = np.array(measured)
    best = table[:, 2].argmax(0)
    return Statistics(*table[best, :, np.arange(len(best))].T)


def _gains(own: Statistics, reference: Statistics) -> NDArray[np.float64]:
    """The lesser and the greater of the gains that background and noise suggest."""
    ratios = np.array([own.median / reference.median, own.noise / reference.noise])
    ratios[~np.isfinite(ratios) | (ratios <= 0)] = 1
    return np.sort(ratios, axis=0)


def _exposed_like(own: Statistics, reference: Statistics) -> Statistics:
    """The reference times the gain that background and noise agree on. Content moves either."""
    gain = np.clip(1, *_gains(own, reference))
    return Statistics(*(gain * np.array(reference)))._replace(clarity=reference.clarity)


def _emptiness(own: Statistics, painted: Statistics) -> Any:
    """From 0 to 1. A reference that is mostly noise itself says nothing about what is empty."""
    doubtful = (own.spread < painted.spread) & ((painted.clarity > 1) | (own.spread == 0))
    clarity = own.clarity / np.maximum(painted.clarity, 1e-9)
    return np.interp(clarity, (_EMPTY, _FULL), (1, 0)) * doubtful


def _crowding(own: Statistics, painted: Statistics) -> Any:
    """From 0 to 1. Light moves the extremes with the mean; another mix of classes does not."""
    moved = Statistics(*np.abs(np.subtract(own, painted)) / painted.spread)
    extremes = np.maximum(moved.low, moved.high)
    crowded = np.interp(moved.centre - extremes, _CROWDED, (0, 1))
    return crowded * np.interp(extremes, _RELIT, (1, 0))


def _without_debris(own: Statistics, reference: Statistics) -> Statistics:
    """A bright fibre or speck of dirt widens the spread by more than any gain accounts for."""
    gain = _gains(own, reference)[1]
    excess = np.nan_to_num(own.spread / (gain * reference.spread), nan=0, posinf=0)
    share = np.interp(excess, _DEBRIS, (0, 1)) * (reference.clarity > 1)
    centre = own.median + gain * (reference.centre - reference.median)
    return own._replace(
        centre=np.where(share, own.centre + share * (centre - own.centre), own.centre),
        spread=np.where(
            share, own.spread + share * (gain * reference.spread - own.spread), own.spread
        ),
    )


class Normalisation(NamedTuple):
    centre: NDArray[np.float64]
    spread: NDArray[np.float64]

    @classmethod
    def of(cls, own: Statistics, reference: Statistics) -> "Normalisation":
        with np.errstate(all="ignore"):  # a constant channel divides by 0
            painted = _exposed_like(own, reference)
            share = np.fmax(_emptiness(own, painted), _crowding(own, painted))
            own = _without_debris(own, reference)
            # A level that the painted images never reach is a background with another offset.
            is_foreign = (own.median < painted.low) | (own.median > painted.high)
            level = painted.centre + np.where(is_foreign, own.median - painted.median, 0)
            centre = np.where(share, (1 - share) * own.centre + share * level, own.centre)
            spread = np.where(share, (1 - share) * own.spread + share * painted.spread, own.spread)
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
