"""Command-line prediction of large files, beside the API's throughput in memory.

python benchmarks/scale.py [--size 0.1] [-- --table --probabilities]
"""

import argparse
import math
import tempfile
from pathlib import Path

import numpy as np
import tifffile
import zarr
from synthetic import COMMAND, run, seconds, strokes, textures

from napari_kernelboost import KernelBoost
from napari_kernelboost.regions import tiles


def write_tiff(path, shape, block):
    pieces = (block for _ in tiles(shape, block.shape))
    tifffile.imwrite(
        path, pieces, shape=shape, dtype=block.dtype, tile=block.shape, compression="zlib"
    )


def write_zarr(path, shape, block):
    array = zarr.create_array(
        path, shape=shape, chunks=block.shape, dtype=block.dtype, dimension_names=list("zyx")
    )
    for region in tiles(shape, block.shape):
        array[region] = block[tuple(slice(span.stop - span.start) for span in region)]


# The name, shape and writer of each file, its chunk, and the chunks that are predicted in memory.
CASES = [
    ("17-mpx.tif", (4128, 4128), write_tiff, (512, 512), (8, 8)),
    ("170-mpx.tif", (13056, 13056), write_tiff, (512, 512), (8, 8)),
    ("1-gvoxel.zarr", (1000, 1000, 1000), write_zarr, (64, 128, 128), (2, 4, 4)),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1, help="a share of the full pixel counts")
    parser.add_argument("--only", default="", help="run the files whose name holds this")
    parser.add_argument("flags", nargs="*", help="for the predict command")
    options = parser.parse_args()
    print("| File | Mpx | Seconds | Mpx/s | In memory, Mpx/s | Ratio | Peak, GB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, full_shape, write, chunk, repeats in CASES:
        if options.only not in name:
            continue
        shape = tuple(round(side * options.size ** (1 / len(full_shape))) for side in full_shape)
        block, truth = textures(chunk)
        model = KernelBoost().fit(block, strokes(truth))
        model.predict(block)
        in_memory = np.tile(block, repeats)[tuple(map(slice, shape))]
        reference = in_memory.size / 1e6 / seconds(model.predict, in_memory)
        with tempfile.TemporaryDirectory() as folder:
            image, saved = Path(folder, name), Path(folder, "model.kboost")
            write(image, shape, block)
            model.save(saved)
            output = Path(folder, "results")
            elapsed, peak = run([*COMMAND, "predict", saved, image, "-o", output, *options.flags])
        mpx = math.prod(shape) / 1e6
        print(
            f"| {name} | {mpx:.0f} | {elapsed:.1f} | {mpx / elapsed:.2f} | {reference:.2f} "
            f"| {mpx / elapsed / reference:.0%} | {peak / 1e9:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
