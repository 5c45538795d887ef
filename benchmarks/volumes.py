"""3-D kernels against slice-by-slice ones, on a stack with two painted slices."""

import argparse
from functools import partial
from pathlib import Path

import tasks
import tifffile
from scribbles import measure

from napari_kernelboost import KernelBoost

SPACING = (47.5, 4.6, 4.6)


class WithSpacing(KernelBoost):
    def fit(self, images, labels):
        return super().fit(images, labels, "ZYX", SPACING)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
folder = parser.parse_args().data / "organelles-3d"
parts = ("train/images", "train/scribbles", "train/truth", "test/images", "test/truth")
task = tasks.Task(*([tifffile.imread(folder / part / "stack.tif")] for part in parts))
for name, slicewise in (("slice by slice", True), ("3-D kernels", False)):
    make = partial(WithSpacing, slicewise=slicewise)
    make().fit(task.images, task.scribbles).predict(task.images[0][:1])  # compiles
    line = "{:15} AP {:.3f}  F1 {:.3f}  fit {:.2f} s  predict {:.2f} s"
    print(line.format(name, *measure(make, task)))
