"""Applying kernels and trees to 64 pixels or samples."""

from typing import Any

import numpy as np

from napari_kernelboost.engine.loops import lanes
from napari_kernelboost.engine.loops.compiling import inner, loop
from napari_kernelboost.engine.loops.lanes import LANES, TABLE_PART
from napari_kernelboost.engine.loops.records import Bytes, Floats, Integers, Trees

index: Any = np.uint64  # an unsigned index spares numba's test for a negative one


@inner
def respond(
    memory: Floats, at: int, addresses: Integers, weights: Floats, first: int, last: int
) -> Any:
    """The weighted sum of some taps."""
    total = lanes.splat(0.0)
    for tap in range(index(first), index(last)):
        values = lanes.load(memory, at + addresses[tap])
        total = lanes.multiply_add(lanes.splat(weights[tap]), values, total)
    return total


@inner
def write_codes(bins: Bytes, at: int, trees: Trees, first: int, last: int, codes: Bytes) -> None:
    for tree in range(index(first), index(last)):
        code = lanes.splat(0)
        for test in range(index(trees.kernels.shape[1])):
            values = lanes.load(bins, at + trees.kernels[tree, test] * LANES)
            passed = lanes.set_bit(code, 1 << test)
            code = lanes.where_above(values, trees.thresholds[tree, test], passed, code)
        lanes.store(codes, tree * LANES, code)


@inner
def add_leaves(total: Any, codes: Bytes, trees: Trees, first: int, last: int, output: int) -> Any:
    _, n_outputs, n_codes = trees.tables.shape
    for tree in range(first, last):
        code, table = lanes.load(codes, tree * LANES), (tree * n_outputs + output) * n_codes
        leaves = lanes.look_up(trees.tables, table, code)
        for part in range(TABLE_PART, n_codes, TABLE_PART):
            later = lanes.look_up(trees.tables, table + part, code)
            leaves = lanes.where_above(code, part - 1, later, leaves)
        scale = lanes.splat(trees.scales[index(tree)])
        total = lanes.multiply_add(scale, lanes.to_floats(leaves), total)
    return total


@loop
def add_trees(
    bins: Bytes, blocks: Integers, trees: Trees, first: int, last: int, codes: Bytes, scores: Floats
) -> None:
    """Add some trees to the `scores` of some blocks. `bins` is (blocks, kernels, 64)."""
    n_outputs = scores.shape[1]
    for block in blocks:
        write_codes(bins, block * bins.shape[1] * LANES, trees, first, last, codes)
        for output in range(n_outputs):
            at = (block * n_outputs + output) * LANES
            total = add_leaves(lanes.load(scores, at), codes, trees, first, last, output)
            lanes.store(scores, at, total)
