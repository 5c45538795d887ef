"""One rule that brings every image to the brightness and contrast of those that were painted.

Each channel is standardised, so that a brighter or darker copy gives the same result. That goes
wrong where the content differs and not the light. So a crowded or sparse field is matched
to the painted images by its extremes, and an empty or dirty one by its background and noise.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_kernelboost.images.statistics import Doubles, Statistics, is_known

# Each pair is where something starts to apply, and where it applies in full.
_DEBRIS = (1.3, 1.6)  # the spread, over what the gain accounts for
_SAME_BACKGROUND = (1.0, 0.5)  # how far the median has moved from an extreme, in spreads
_OTHER_MIX = (0.09, 0.14)  # how far the mean has moved between the extremes, as a share of them
_OTHER_SPREAD = (0.4, 0.6)  # the log of the spread, over what extremes and noise account for
_EMPTY = (0.4, 0.2)  # detail, relative to the painted images'
_ABOVE_NOISE = (1.0, 2.0)  # detail
_SAME_SHAPE = (0.4, 0.25)  # how far the mean has moved from the median, in spreads
_OTHER_EXPOSURE = (0.15, 0.3)  # the log of an empty field's gain
_LARGEST_VALUE = 1e4  # in standard deviations; keeps every sum finite


class Normalisation(NamedTuple):
    centre: Doubles
    spread: Doubles

    @classmethod
    def of(cls, own: Statistics, painted: Statistics) -> "Normalisation":
        found = np.array([own.centre, own.spread])
        with np.errstate(all="ignore"):  # a constant channel divides by 0
            for rule in (_as_another_mix, _as_dirty, _as_empty):
                share, wanted = rule(own, painted)
                found = np.where(share, (1 - share) * found + share * wanted, found)
        centre, spread = found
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
                target[~is_known(pixels)] = 0
            np.clip(target, -_LARGEST_VALUE, _LARGEST_VALUE, out=target)
        return out


# Each rule says how far it applies, from 0 to 1, and gives a centre and a spread.


def _as_dirty(own: Statistics, painted: Statistics) -> tuple[Doubles, Doubles]:
    """A bright fibre or speck of dirt widens the spread by more than any gain accounts for."""
    gain = np.maximum(_ratio(own.median, painted.median), _ratio(own.noise, painted.noise))
    share = _share(own.spread / (gain * painted.spread), _DEBRIS) * (painted.clarity > 1)
    # In a crowd the median has left the background, and is no longer as near to either extreme.
    below, above = (
        abs((own.median - end) / gain - (painted.median - painted_end)) / painted.spread
        for end, painted_end in ((own.low, painted.low), (own.high, painted.high))
    )
    share *= _share(np.minimum(below, above), _SAME_BACKGROUND)
    return share, _relit(painted, gain, own.median - gain * painted.median)


def _as_another_mix(own: Statistics, painted: Statistics) -> tuple[Doubles, Doubles]:
    """Light moves all statistics alike. Crowding moves mean and spread, which are then outvoted."""
    spread = _ratio(own.spread, painted.spread)
    gain = _middle(spread, _ratio(own.span, painted.span), _ratio(own.noise, painted.noise))
    offsets = Statistics(*(np.array(own) - gain * np.array(painted)))
    offset = _middle(offsets.centre, offsets.low, offsets.high)
    share = np.maximum(
        _share(abs(offsets.centre - offset) / (gain * painted.span), _OTHER_MIX),
        _share(abs(np.log(spread / gain)), _OTHER_SPREAD),
    )
    return share * (painted.clarity > 1), _relit(painted, gain, offset)


def _as_empty(own: Statistics, painted: Statistics) -> tuple[Doubles, Doubles]:
    """Standardising would stretch its noise, or its shading, into objects."""
    level, noise = _ratio(own.median, painted.median), _ratio(own.noise, painted.noise)
    gain = _middle(level, noise, np.ones_like(level))
    relit = _share(abs(np.log(gain)), _OTHER_EXPOSURE)
    gain **= relit
    is_faint = own.noise * np.hypot(own.detail, 1) < gain * painted.spread
    # A reference that is mostly noise itself says nothing about what is empty.
    can_tell = (painted.detail > 1) | (own.spread == 0)
    share = _share(own.detail / np.maximum(painted.detail, 1e-9), _EMPTY) * is_faint * can_tell
    # A bleached frame is faint too, but stands above its noise and is as lopsided as it was.
    own_skew, skew = ((each.centre - each.median) / each.spread for each in (own, painted))
    share *= 1 - _share(own.detail, _ABOVE_NOISE) * _share(abs(own_skew - skew), _SAME_SHAPE)
    # A level that the painted images never reach is a background with another offset.
    is_foreign = (own.median < gain * painted.low) | (own.median > gain * painted.high)
    offset = np.maximum(is_foreign, relit) * (own.median - gain * painted.median)
    return share, _relit(painted, gain, offset)


def _relit(painted: Statistics, gain: Doubles, offset: Doubles) -> Doubles:
    return np.array([gain * painted.centre + offset, gain * painted.spread])


def _share(value: Doubles, ends: tuple[float, float]) -> Doubles:
    """From 0 at the first end to 1 at the second, so that like images never get unlike results."""
    share: Doubles = np.nan_to_num((value - ends[0]) / (ends[1] - ends[0])).clip(0, 1)
    return share


def _ratio(own: Doubles, painted: Doubles) -> Doubles:
    ratio = own / painted
    return np.where(np.isfinite(ratio) & (ratio > 0), ratio, 1)


def _middle(*votes: Doubles) -> Doubles:
    middle: Doubles = np.sort(votes, axis=0)[len(votes) // 2]
    return middle
