"""Which reader serves which file ending."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from napari_kernelboost.images.atomic import PathLike
from napari_kernelboost.images.formats.stored import Stored, is_large

# By module name, so that reading one format does not import the others' libraries.
_READERS = {
    ending: module
    for module, endings in {
        "tiff": ".tif .tiff .btf .tf8",
        "picture": ".png .jpg .jpeg .bmp .gif .pgm .ppm",
        "ome_zarr": ".zarr",
        "vendor": ".czi .lif .nd2",
    }.items()
    for ending in endings.split()
}
ENDINGS = tuple(_READERS)


def is_image(path: PathLike) -> bool:
    """Whether a folder's entry is an image, rather than a note or a system's hidden file."""
    path = Path(path)
    ending = path.suffix.lower()
    return ending in _READERS and path.name[0] != "." and (ending == ".zarr" or not path.is_dir())


def is_zarr(path: PathLike) -> bool:
    """Whether a folder is a zarr array or group, at the top of its store or inside it."""
    return any((Path(path) / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def read_stored(path: PathLike, scene: int = 0) -> Stored:
    """What the file holds, in memory unless it is large. Any failure is a ValueError."""
    path = Path(path).absolute()
    if not path.exists():
        raise ValueError(f"{path} does not exist.")
    module = _READERS.get(".zarr" if is_zarr(path) else path.suffix.lower())
    if module is None:
        raise ValueError(f"{path.name} is not an image of a known kind: {', '.join(ENDINGS)}.")
    reader = import_module(f"{__package__}.{module}")
    try:
        stored: Stored = reader.read(path, scene)
        if stored.data.dtype.kind not in "biuf" or 0 in stored.data.shape or stored.data.ndim < 2:
            raise ValueError(f"{stored.data.dtype} of shape {stored.data.shape} is no image.")
        return stored if is_large(stored.data) else replace(stored, data=np.asarray(stored.data))
    except Exception as error:  # each decoder has errors of its own for damaged bytes
        raise ValueError(f"Cannot read {path.name}: {error}") from error
