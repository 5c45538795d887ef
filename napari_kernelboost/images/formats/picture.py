"""Reading PNG, JPEG and other everyday pictures."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from napari_kernelboost.images.formats.stored import COLOR, Stored


def read(path: Path, scene: int) -> Stored:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(path)
    except Image.DecompressionBombError as error:
        raise ValueError(
            "it is too large to read whole. Save it as a tiled TIFF or as OME-Zarr."
        ) from error
    with picture:
        # A camera's JPEG may hold previews as further frames.
        if picture.format != "MPO" and getattr(picture, "n_frames", 1) > 1:
            raise ValueError("it is an animation. Save its frames as a TIFF stack.")
        if picture.mode == "P":
            picture.apply_transparency()
            palette = np.zeros((256, 4), np.uint8)
            colors = np.reshape(picture.getpalette("RGBA") or [], (-1, 4))
            palette[: len(colors)] = colors
            return Stored(np.array(picture), "YX", palette=palette)
        if len(picture.getbands()) == 1:
            return Stored(np.array(picture), "YX")
        if picture.format == "PNG":
            from imagecodecs import png_decode

            pixels = png_decode(path.read_bytes())  # Pillow would cut 16-bit colour to 8
        else:
            pixels = np.array(picture.convert("RGBA" if picture.has_transparency_data else "RGB"))
        return Stored(pixels, "YX" + COLOR, alpha=pixels.shape[-1] in (2, 4))
