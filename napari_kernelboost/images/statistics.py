"""The brightness, contrast and noise of each channel, from a fixed sample of an image."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_kernelboost.images.frames import Frame, sample_boxes

Doubles = NDArray[np.float64]

_SAMPLED_PIXELS = 30_000
_CLIPPED_SHARE = 0.001  # at each end, so that hot pixels count for nothing
_HOT_PIXELS = 3  # so few samples on a blank background are no objects
_CLEAREST = 30.0  # more structure than this for its noise makes an image no less empty
_LEAST_INSIDE, _MOST_PIECES_A_ROW = 0.2, 1.5  # of an image within padding; else they are objects


class Statistics(NamedTuple):
    """One value a channel."""

    centre: Doubles
    spread: Doubles  # 0 for a constant channel
    clarity: Doubles  # the spread of the structure over that of the noise
    low: Doubles
    median: Doubles  # mostly the background
    high: Doubles
    shading: Doubles  # the share of the structure's variance that is a slope or a vignette

    @property
    def noise(self) -> Doubles:
        noise: Doubles = self.spread / np.hypot(self.clarity, 1)
        return noise

    @property
    def detail(self) -> Doubles:
        """The clarity without the shading."""
        detail: Doubles = self.clarity * np.sqrt(1 - self.shading)
        return detail


def measure(frame: Frame) -> Statistics:
    """The zeros around a mosaic or a turned image are left out."""
    pixels, neighbours, places = _sample(frame)
    inside = np.asarray(pixels.any(0) & neighbours.any(0))
    if _is_padded(inside):
        found = _measure_channels(pixels, neighbours, places, inside)
        # Where values run right down to zero, it is a clipped background and no padding.
        if np.all(found.low >= 0) and np.any((found.low > found.noise) & (found.spread > 0)):
            return found
    return _measure_channels(pixels, neighbours, places, np.ones_like(inside))


def clearest(measured: Sequence[Statistics]) -> Statistics:
    """The reference that a model keeps: for each channel, its clearest painted image."""
    best = np.argmax([own.detail for own in measured], axis=0)
    return Statistics(*np.array(measured)[best, :, np.arange(len(best))].T)


def is_known(pixels: NDArray[Any]) -> NDArray[np.bool_]:
    """Many programs write the largest float for infinity, or where they have no data."""
    if pixels.dtype.kind != "f":
        return np.ones(pixels.shape, bool)
    known: NDArray[np.bool_] = np.abs(pixels) < np.finfo(pixels.dtype).max
    return known


def _sample(frame: Frame) -> tuple[NDArray[Any], NDArray[Any], list[Doubles]]:
    """A (channels, z, y, x) grid of pixels, their neighbours, and its rows' and columns' places."""
    boxes = sample_boxes(frame.shape)
    area = sum((y.stop - y.start) * (x.stop - x.start) for _, y, x in boxes)
    step = int(np.sqrt(area / _SAMPLED_PIXELS)) | 1  # odd, to miss the period of JPEG and Bayer
    apart = int(frame.shape[2] > 1)
    slices, rows, columns = (
        sorted({(s.start, s.stop) for s in own}) for own in zip(*boxes, strict=True)
    )

    def pairs(*sides: tuple[int, int]) -> NDArray[Any]:
        block = frame.read(tuple(slice(*side) for side in sides))[:, :, ::step]
        return np.stack([block[..., : block.shape[3] - apart : step], block[..., apart::step]])

    pixels, neighbours = np.block(
        [[[pairs(z, y, x) for x in columns] for y in rows] for z in slices]
    )
    places = [
        np.concatenate([np.arange(start, stop - less, step) for start, stop in sides]) / size
        for sides, less, size in zip((rows, columns), (0, apart), frame.shape[1:], strict=True)
    ]
    return pixels, neighbours, places


def _is_padded(inside: NDArray[np.bool_]) -> bool:
    if not _LEAST_INSIDE <= inside.mean() < 1:
        return False
    n_pieces = np.count_nonzero(inside[..., 1:] > inside[..., :-1]) + inside[..., 0].sum()
    return bool(n_pieces <= _MOST_PIECES_A_ROW * inside.any(-1).sum())


def _measure_channels(
    pixels: NDArray[Any], neighbours: NDArray[Any], places: list[Doubles], inside: NDArray[np.bool_]
) -> Statistics:
    # The slope and the bend of the light along the rows, and along the columns.
    trends = [np.linalg.qr(np.vander(own, 3, increasing=True))[0] for own in places]
    known = inside & is_known(pixels) & is_known(neighbours)
    channels = zip(pixels, neighbours, known, strict=True)
    return Statistics(*np.array([_measure_channel(*own, trends) for own in channels]).T)


def _measure_channel(
    pixels: NDArray[Any], neighbours: NDArray[Any], known: NDArray[np.bool_], trends: list[Doubles]
) -> tuple[float, ...]:
    pixels, neighbours = pixels[known].astype(np.float64), neighbours[known].astype(np.float64)
    if not pixels.size:
        return (0.0,) * len(Statistics._fields)
    ordered, cut = np.sort(pixels), int(np.ceil(_CLIPPED_SHARE * (pixels.size - 1)))
    low, high = ordered[cut], ordered[-1 - cut]
    if low >= high:  # a blank background, with perhaps a few small objects
        cut = min(_HOT_PIXELS, pixels.size // 100)
        low, high = ordered[cut], ordered[-1 - cut]
    if low == high:
        return low, 0.0, 0.0, low, low, low, 0.0
    pixels, neighbours = (np.clip([pixels, neighbours], low, high) - low) / (high - low)
    mean, spread = pixels.mean(), pixels.std()
    noise = np.abs(pixels - neighbours).mean() * np.sqrt(np.pi) / 2  # as if it were Gaussian
    structure = max(spread**2 - noise**2, 0)
    grid = np.zeros(known.shape)
    grid[known] = pixels - mean
    profiles = zip((grid.mean((0, 2)), grid.mean((0, 1))), trends, strict=True)
    shading = sum(np.sum((own @ trend) ** 2) / len(own) for own, trend in profiles) / known.mean()
    return (
        low + mean * (high - low),
        spread * (high - low),
        np.sqrt(structure) / max(noise, spread / _CLEAREST),
        low,
        ordered[len(ordered) // 2],
        high,
        min(shading / structure, 1) if structure else 0.0,
    )
