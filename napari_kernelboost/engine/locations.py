"""Where kernels look: the paper's Fig. 8, followed through the planes down to the pixels."""

import numpy as np

from napari_kernelboost.engine import filters
from napari_kernelboost.engine.loops.footprints import trace_votes
from napari_kernelboost.engine.loops.records import Doubles
from napari_kernelboost.engine.stage import Stage
from napari_kernelboost.engine.sweep import Needs


def spread_votes(stage: Stage, votes: Doubles, flat: bool = False) -> Doubles:
    """(inputs, z, y, x), centred on the classified pixel: each kernel's vote, over what it reads.

    A kernel shares its vote among its taps by their size or, if `flat`, equally as in the paper.
    Votes may be signed. The shape depends on the stage alone.
    """
    graph, kernels = stage.planes.graph, stage.kernels
    needs, counts = Needs.of(graph, kernels), filters.sizes(kernels)
    shifts = np.column_stack([np.zeros(len(graph.shifts), np.int64), graph.shifts])
    shapes = np.maximum((2 * needs.margins >> shifts) + 1, 0)
    sizes = shapes.prod(1)
    starts = np.cumsum(sizes) - sizes

    shares = np.ones(len(kernels.weights)) if flat else np.abs(kernels.weights) + np.float64(1e-30)
    shares *= np.repeat(votes / np.add.reduceat(shares, kernels.starts[:-1]), counts)
    z, y, x = (kernels.offsets + needs.margins[kernels.planes] >> shifts[kernels.planes]).T
    _, heights, widths = shapes[kernels.planes].T
    places = starts[kernels.planes] + (z * heights + y) * widths + x
    cells = np.asarray(np.bincount(places, shares, sizes.sum()), np.float64)
    trace_votes(graph, needs.margins, starts, cells)

    maps = np.zeros((stage.planes.n_inputs, *(2 * needs.halo + 1)))
    for channel in np.flatnonzero(sizes[: len(maps)]):
        own = cells[starts[channel] : starts[channel] + sizes[channel]].reshape(shapes[channel])
        maps[channel] = centred(own, maps.shape[1:])
    return maps


def centred(values: Doubles, shape: tuple[int, ...]) -> Doubles:
    """Pad an odd-sized array with zeros to a larger odd shape."""
    return np.pad(values, [(side, side) for side in np.subtract(shape, values.shape) // 2])
