"""What every format's reader returns."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Larger images stay in their file and are read by parts.
LAZY_BYTES = 64 << 20
COLOR = "S"
UNSTATED = "?"

_MICROMETRES = {
    unit: size
    for size, units in {
        1e-6: "pm picometer",
        1e-4: "å a angstrom",
        1e-3: "nm nanometer nanometre",
        1.0: r"um µm μm \u00b5m micron micrometer micrometre",
        1e3: "mm millimeter millimetre",
        1e4: "cm centimeter centimetre",
        25400.0: "in inch inche",
        1e6: "m meter metre",
    }.items()
    for unit in units.split()
}


@dataclass(frozen=True)
class Stored:
    """An image as its file holds it.

    Attributes
    ----------
    axes
        A letter of TZCYX for each axis, COLOR for a pixel's colour samples, or UNSTATED.
    pixel_size
        Micrometres, for those of Z, Y and X that the file states.
    palette
        The RGB or RGBA colour of each pixel value, where the values are only indices.
    alpha
        Whether the last colour sample is transparency.
    white_is_zero
        Whether the values run from white to black.
    """

    data: Any
    axes: str
    pixel_size: dict[str, float | None] = field(default_factory=dict)
    palette: NDArray[np.uint8] | None = None
    alpha: bool = False
    white_is_zero: bool = False
    n_scenes: int = 1


def is_large(array: Any) -> bool:
    return bool(math.prod(array.shape) * array.dtype.itemsize > LAZY_BYTES)


def known_axes(letters: Any) -> str:
    """A file's axis names, with UNSTATED for those that are not ours."""
    names = (str(letter).upper() for letter in letters)
    return "".join(name if name in {*"TZCYX", COLOR} else UNSTATED for name in names)


def micrometres(size: Any, unit: Any) -> float | None:
    """A length in micrometres, or None if it is no physical length."""
    factor = _MICROMETRES.get(str(unit).lower().removesuffix("s"))
    if factor is None or size is None or not 0 < float(size) < math.inf:
        return None
    return float(f"{float(size) * factor:.7g}")  # TIFF stores a fraction, not the number itself
