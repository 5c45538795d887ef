"""The memory that predicting a large RGB image takes, beyond its input and output."""

import argparse
import resource

import numpy as np
import psutil
from synthetic import strokes, textures

from napari_kernelboost import KernelBoost

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--side", type=int, default=4096)
parser.add_argument("--context-stages", type=int, default=0)
options = parser.parse_args()

crop, truth = textures((512, 512), n_channels=3)
model = KernelBoost(context_stages=options.context_stages).fit(crop, strokes(truth))
image = np.tile(crop, (options.side // 512, options.side // 512, 1))
before = psutil.Process().memory_info().rss
probabilities = model.predict_proba(image)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
print(f"{(peak - before - probabilities.nbytes) / 1e6:.0f} MB beyond input and output")
