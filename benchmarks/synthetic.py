"""Generated images for timing, and a way to time a command."""

import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
from scipy import ndimage

COMMAND = [sys.executable, "-c", "from napari_kernelboost.cli.main import main; main()"]


def textures(shape, n_classes=2, n_channels=1, seed=0):
    """A uint8 image of regions that differ in brightness and noise, and its truth.

    It repeats without seams. Channels come last, if there are several.
    """
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), 6, mode="wrap")
    edges = np.quantile(field.ravel()[::7], np.linspace(0, 1, n_classes + 1)[1:-1])
    truth = np.digitize(field, edges).astype(np.uint8)
    channels = []
    for _ in range(n_channels):
        mean = rng.permutation(np.linspace(100, 150, n_classes, dtype=np.float32))
        noise = rng.permutation(np.linspace(15, 30, n_classes, dtype=np.float32))
        values = mean[truth] + noise[truth] * rng.standard_normal(shape, np.float32)
        channels.append(values.clip(0, 255).astype(np.uint8))
    return channels[0] if n_channels == 1 else np.stack(channels, -1), truth + 1


def strokes(truth, n_pixels=2000, seed=0):
    """The truth along random horizontal strokes of 10 pixels, and 0 elsewhere."""
    if n_pixels >= truth.size:
        return truth
    starts = np.random.default_rng(seed).choice(truth.size // 10, n_pixels // 10, replace=False)
    painted = (starts[:, None] * 10 + np.arange(10)).ravel()
    labels = np.zeros_like(truth)
    labels.flat[painted] = truth.flat[painted]
    return labels


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def run(arguments, **options):
    """The seconds and the peak resident bytes of a process."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL, **options)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return time.perf_counter() - start, peak
