"""napari's colours, for figures and for what is painted by hand."""

from functools import cache

from matplotlib.colors import to_hex
from napari.utils.colormaps import Colormap
from napari.utils.theme import get_theme
from napari.viewer import ViewerModel
from numpy import linspace

from napari_kernelboost.inspection.figures.heatmaps import signed_colors
from napari_kernelboost.inspection.sheet import Style

_ACCENT = "#3f8fe0"


def themed(viewer: ViewerModel, width: float = 0) -> Style:
    background, text = _colors(viewer.theme)
    muted = [0.68 * own + 0.32 * under for own, under in zip(text, background, strict=True)]
    return Style(width, to_hex(background), to_hex(text), to_hex(tuple(muted)), _ACCENT)


@cache
def _colors(theme_id: str) -> list[tuple[float, ...]]:
    theme = get_theme(theme_id)
    colors = theme.background, theme.text
    return [tuple(part / 255 for part in color.as_rgb_tuple()[:3]) for color in colors]


@cache
def for_and_against() -> Colormap:
    """Orange above 0 and cyan below, on a dimmed image."""
    return Colormap(signed_colors(linspace(-1, 1, 255)), name="for and against")
