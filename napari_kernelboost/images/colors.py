"""The colours of classes in exported files."""

from collections.abc import Mapping, Sequence

# Okabe and Ito's set, which readers with colour blindness can tell apart.
_DEFAULTS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")


def class_colors(classes: Sequence[int], chosen: Mapping[int, str] | None) -> list[str]:
    """A "#rrggbb" for each class: the chosen one, or a default."""
    return [(chosen or {}).get(c, _DEFAULTS[(c - 1) % len(_DEFAULTS)]) for c in map(int, classes)]


def rgb(color: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(color[1:7]))
