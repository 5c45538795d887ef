"""Reading TIFF: plain, ImageJ and OME."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile

from napari_kernelboost.images.formats.stored import (
    COLOR,
    UNSTATED,
    Stored,
    is_large,
    known_axes,
    micrometres,
)
from napari_kernelboost.images.lazy import Opened, Remapped

# Most programs write a print resolution, of 72 to 2400 dpi, whatever the image shows.
_FINEST_PRINT_MICROMETRES = 10.0
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}


def read(path: Path, scene: int) -> Stored:
    flags = _flags(path)
    with TiffFile(path, **flags) as file:
        series = file.series[scene]
        page = series.keyframe
        _check_complete(file, series)
        data = _pixels(path, flags, scene, series)
        axes = known_axes(series.axes)
        # tifffile stores any bare array of 3 or 4 planes as colour.
        bare = series.kind == "shaped" and "axes" not in (file.shaped_metadata or [{}])[scene]
        if bare and not axes.endswith(COLOR):
            axes = axes.replace(COLOR, UNSTATED)
        # In these files a colour table is only a way to show the measured values.
        measured = file.is_imagej or file.is_ome
        if page.photometric == PHOTOMETRIC.SEPARATED:
            raise ValueError("it is in CMYK colour. Save it as RGB.")
        return Stored(
            data,
            axes,
            _pixel_size(file, page, scene),
            palette=None if measured else _palette(page),
            alpha=COLOR in axes and _has_alpha(page, bare),
            white_is_zero=page.photometric == PHOTOMETRIC.MINISWHITE and not (measured or bare),
            n_scenes=len(file.series) if file.is_ome or series.kind == "shaped" else 1,
        )


def _flags(path: Path) -> dict[str, Any]:
    """How to open the file so that a stack saved page by page is one image, as in Fiji."""
    with TiffFile(path) as file:
        paged = file.is_shaped and len(file.series) == len(file.pages) > 1
    return {"is_shaped": False} if paged else {}


def _check_complete(file: TiffFile, series: Any) -> None:
    """Refuse a file that was cut short, of which tifffile would return a part."""
    planes = (file.imagej_metadata or {}).get("images", 1)
    if series.kind == "generic" and len(series) < planes:
        raise ValueError(f"it holds fewer than the {planes} planes that it states.")
    if series.kind in ("generic", "uniform"):
        # The last page that could be read must not point to a further one.
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if any(file.filehandle.read(file.tiff.offsetsize)):
            raise ValueError("it ends before its last plane.")
    if series.kind == "ome" and series.dataoffset is None and None in list(series):
        raise ValueError("some of its planes are missing.")


def _pixels(path: Path, flags: dict[str, Any], scene: int, series: Any) -> Any:
    if not is_large(series):
        return series.asarray()
    if series.dataoffset is not None and not series.is_multifile:
        stored_type = series.dtype.newbyteorder(series.parent.byteorder)
        open_ = partial(np.memmap, path, stored_type, "r", series.dataoffset, series.shape)
        return Remapped(open_, series.shape, series.dtype)
    return Opened(partial(_as_zarr, path, flags, scene), series.shape, series.dtype)


def _as_zarr(path: Path, flags: dict[str, Any], scene: int) -> Any:
    import zarr

    store: Any = tifffile.imread(path, aszarr=True, series=scene, level=0, **flags)
    return zarr.open_array(store, mode="r")


def _palette(page: Any) -> Any:
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    colors = page.colormap.T.astype(np.int64)
    if np.all(np.diff(colors, axis=0) >= 0):
        return None  # a ramp, such as black to green, over measured values
    return (colors >> 8 if colors.max() > 255 else colors).astype(np.uint8)


def _has_alpha(page: Any, bare: bool) -> bool:
    if bare and page.dtype != np.uint8:
        return False  # tifffile calls the fourth channel of any array alpha
    return bool(page.extrasamples) and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED


def _pixel_size(file: TiffFile, page: Any, scene: int) -> dict[str, float | None]:
    if file.is_ome:
        images = tifffile.xml2dict(file.ome_metadata or "")["OME"]["Image"]
        pixels = (images[scene] if isinstance(images, list) else images)["Pixels"]
        return {
            axis: micrometres(
                pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "um")
            )
            for axis in "ZYX"
        }
    imagej = file.imagej_metadata or {}
    unit = imagej.get("unit", _RESOLUTION_UNITS.get(page.resolutionunit))
    x, y = (1 / dots if dots else None for dots in page.resolution)
    sizes = {"X": micrometres(x, unit), "Y": micrometres(y, imagej.get("yunit", unit))}
    if imagej.get("unit", "inch") != "inch":
        # ImageJ leaves out a spacing of one unit.
        return {**sizes, "Z": micrometres(abs(imagej.get("spacing", 1)), imagej.get("zunit", unit))}
    return sizes if (sizes["X"] or np.inf) < _FINEST_PRINT_MICROMETRES else {}
