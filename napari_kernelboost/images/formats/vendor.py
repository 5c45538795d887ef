"""Reading CZI, ND2 and LIF, through the optional bioio."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_kernelboost.images.formats.stored import Stored, known_axes, micrometres
from napari_kernelboost.images.lazy import Opened
from napari_kernelboost.regions import Region


def read(path: Path, scene: int) -> Stored:
    image = _open(path, scene)
    sizes = image.physical_pixel_sizes
    return Stored(
        _DaskBacked(partial(_dask_array, path, scene), image.shape, image.dtype),
        known_axes(image.dims.order),
        {axis: micrometres(getattr(sizes, axis), "um") for axis in "ZYX"},
        n_scenes=len(image.scenes),
    )


class _DaskBacked(Opened):
    def read(self, region: Region) -> Any:
        # In this thread, since the read may itself be a task on a cluster.
        return np.asarray(self._array[region].compute(scheduler="synchronous"))


def _open(path: Path, scene: int) -> Any:
    try:
        from bioio import BioImage
    except ImportError as error:
        raise ValueError(
            f"{path.suffix} files need the extra 'formats' of napari-kernelboost: "
            "pip install bioio bioio-czi bioio-lif bioio-nd2"
        ) from error
    image = BioImage(path)
    image.set_scene(scene)
    return image


def _dask_array(path: Path, scene: int) -> Any:
    return _open(path, scene).dask_data
