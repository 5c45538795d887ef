"""Segmentation from a few strokes, with boosted trees that learn their own filters."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_kernelboost.errors import Cancelled
    from napari_kernelboost.estimators.detector import Detector
    from napari_kernelboost.estimators.kernelboost import KernelBoost
    from napari_kernelboost.inspection.inspector import Inspector

__all__ = ["Cancelled", "Detector", "Inspector", "KernelBoost"]
_HOMES = {
    "Cancelled": "errors",
    "Detector": "estimators.detector",
    "Inspector": "inspection.inspector",
    "KernelBoost": "estimators.kernelboost",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that napari's start and `--help` do not wait for numba.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
