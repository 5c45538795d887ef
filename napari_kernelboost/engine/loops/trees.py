"""Growing trees on binned kernel responses.

Bit `level` of a node's number is the outcome of the test at that level. An oblivious tree has
one test a level; an ordinary tree has one a node, test 2**level - 1 + node.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_kernelboost.engine.loops import lanes
from napari_kernelboost.engine.loops.compiling import inner, loop
from napari_kernelboost.engine.loops.forest import add_trees, index
from napari_kernelboost.engine.loops.lanes import LANES, N_BINS
from napari_kernelboost.engine.loops.losses import differentiate
from napari_kernelboost.engine.loops.records import (
    Bytes,
    Doubles,
    Floats,
    Integers,
    Targets,
    Trees,
)

_LARGEST_STEP = 4.0  # of log odds in a leaf before shrinkage, and of the line search
_SECANT_STEPS = 3


class Rule(NamedTuple):
    depth: int
    oblivious: bool
    coarseness: int  # thresholds are tried every 2**coarseness bins
    l2: float
    rate: float
    line_search: bool
    leaf_of_code: Integers


class Plan(NamedTuple):
    """The random choices for each tree."""

    blocks: Integers  # (trees, blocks)
    classes: Integers  # whose loss chooses the tests
    candidates: Integers  # (trees, depth, candidates)
    phases: Integers  # the same shape: which of the thresholds are tried


class Grown(NamedTuple):
    trees: Trees
    leaves: NDArray[np.int8]  # (trees, outputs, leaves)
    shares: Floats  # (trees, leaves) of the samples' weight


class Scratch(NamedTuple):
    slopes: Floats  # (classes, samples, 2)
    nodes: Bytes  # (samples,)
    histogram: Floats  # (2 * 257 * leaves,)
    gains: Floats  # (leaves,)
    best: Floats  # (leaves,)
    steps: Doubles  # (classes, leaves, 2)
    codes: Bytes  # (trees * 64,)
    credits: Floats  # (kernels,): the share of its gain that counts in an oblivious tree


@loop
def descend(
    bins: Bytes, blocks: Integers, trees: Trees, tree: int, level: int, rule: Rule, nodes: Bytes
) -> None:
    """Move samples one level down."""
    for place in range(len(blocks)):
        above = lanes.load(nodes, place * LANES) if level else lanes.splat(0)
        below = above
        for node in range(1 if rule.oblivious else 1 << level):
            test = level if rule.oblivious else (1 << level) - 1 + node
            at = (blocks[place] * bins.shape[1] + trees.kernels[tree, test]) * LANES
            values, passed = lanes.load(bins, at), lanes.set_bit(above, 1 << level)
            moved = lanes.where_above(values, trees.thresholds[tree, test], passed, above)
            below = lanes.where_above(above, node - 1, moved, below) if node else moved
        lanes.store(nodes, place * LANES, below)


@loop
def choose_tests(
    bins: Bytes, plan: Plan, trees: Trees, tree: int, level: int, rule: Rule, work: Scratch
) -> None:
    """Write the tests of one level that most lower the paper's Eq. 5."""
    blocks, slopes, histogram = plan.blocks[tree], work.slopes[plan.classes[tree]], work.histogram
    n_nodes, n_bins, l2 = 1 << level, (N_BINS >> rule.coarseness) + 1, np.float32(rule.l2)
    row = 2 * n_nodes
    for node in range(n_nodes):
        work.best[node] = -1
    for candidate in range(plan.candidates.shape[2]):
        kernel, phase = plan.candidates[tree, level, candidate], plan.phases[tree, level, candidate]
        for at in range(index(n_bins * row)):
            histogram[at] = 0
        for place in range(len(blocks)):
            values = bins[blocks[place], kernel]
            for lane in range(LANES):
                sample = place * LANES + lane
                node = work.nodes[index(sample)] & n_nodes - 1
                at = ((values[lane] + phase >> rule.coarseness << level) + node) * 2
                lanes.add_pair(histogram, at, slopes, 2 * sample)
        for at in range(0, (n_bins - 1) * row, 2):
            lanes.add_pair(histogram, at + row, histogram, at)
        whole = histogram[(n_bins - 1) * row :]
        unsplit, discount = np.float32(0), np.float32(1) - work.credits[kernel]
        for node in range(n_nodes):
            unsplit += whole[index(2 * node)] ** 2 / (whole[index(2 * node + 1)] + l2)
        for last_left in range(n_bins - 1):
            left, total = histogram[last_left * row :], np.float32(0)
            for node in range(n_nodes):
                slope, curvature = left[index(2 * node)], left[index(2 * node + 1)]
                rest = whole[index(2 * node)] - slope
                rest_curvature = max(whole[index(2 * node + 1)] - curvature, np.float32(0))
                gain = slope * slope / (curvature + l2) + rest * rest / (rest_curvature + l2)
                work.gains[index(node)] = gain
                total += gain
            total -= discount * (total - unsplit)
            for node in range(1 if rule.oblivious else n_nodes):
                gain = total if rule.oblivious else work.gains[node]
                if gain > work.best[node]:
                    test = level if rule.oblivious else n_nodes - 1 + node
                    work.best[node], trees.kernels[tree, test] = gain, kernel
                    trees.thresholds[tree, test] = (last_left + 1 << rule.coarseness) - phase - 1
    if rule.oblivious:
        work.credits[trees.kernels[tree, level]] = 1


@inner
def _fit_leaves(
    targets: Targets, blocks: Integers, grown: Grown, tree: int, rule: Rule, work: Scratch
) -> None:
    """Newton steps, stored as bytes so that training sees exactly what prediction will."""
    steps, largest, mass = work.steps, 1e-30, 1e-300
    n_classes, n_leaves, _ = steps.shape
    for leaf in range(n_leaves):
        for label in range(n_classes):
            steps[label, leaf, 0] = steps[label, leaf, 1] = 0
    for sample in range(index(len(blocks) * LANES)):
        block, lane = blocks[sample // index(LANES)], sample % index(LANES)
        weight = targets.weights[index(block * LANES) + lane]
        steps[0, work.nodes[sample], 0] += weight
        mass += weight
    for leaf in range(n_leaves):
        grown.shares[tree, leaf], steps[0, leaf, 0] = steps[0, leaf, 0] / mass, 0
    for label in range(index(n_classes)):
        for sample in range(index(len(blocks) * LANES)):
            steps[label, work.nodes[sample], 0] += work.slopes[label, sample, 0]
            steps[label, work.nodes[sample], 1] += work.slopes[label, sample, 1]
        for leaf in range(n_leaves):
            step = steps[label, leaf, 0] / (steps[label, leaf, 1] + rule.l2)
            # All classes move at once, which would overshoot by this factor.
            step = min(max(step, -_LARGEST_STEP), _LARGEST_STEP) * (n_classes - 1) / n_classes
            steps[label, leaf, 0] = step - steps[0, leaf, 0] if label else step
            largest = max(largest, abs(steps[label, leaf, 0]) if label else 0.0)
    if not rule.line_search:  # which would give each tree its own scale anyway
        largest = np.exp2(np.ceil(np.log2(largest)))  # so that many trees share a scale
    grown.trees.scales[tree] = largest / 127
    for output in range(n_classes - 1):
        for leaf in range(n_leaves):
            grown.leaves[tree, output, leaf] = np.rint(steps[output + 1, leaf, 0] * 127 / largest)
        for code in range(len(rule.leaf_of_code)):
            leaf = rule.leaf_of_code[code]
            grown.trees.tables[tree, output, code] = grown.leaves[tree, output, leaf]


@inner
def _search_line(
    bins: Bytes, targets: Targets, blocks: Integers, grown: Grown, tree: int, work: Scratch
) -> float:
    """The multiple of a tree that minimises the loss, by the secant method."""
    scales, unit = grown.trees.scales, grown.trees.scales[tree]
    step = last_step = last_slope = 0.0
    for attempt in range(_SECANT_STEPS + 1):
        slope = 0.0
        for output in range(index(grown.leaves.shape[1])):
            for sample in range(index(len(blocks) * LANES)):
                leaf = grown.leaves[tree, output, work.nodes[sample]]
                slope += work.slopes[output + index(1), sample, 0] * leaf
        following = 1.0 if attempt == 0 else step
        if attempt and slope != last_slope:
            following -= slope * (step - last_step) / (slope - last_slope)
        last_step, last_slope, step = step, slope, min(max(following, 0.0), _LARGEST_STEP)
        done = attempt == _SECANT_STEPS
        scales[tree] = -unit * last_step if done else unit * (step - last_step)
        add_trees(bins, blocks, grown.trees, tree, tree + 1, work.codes, targets.scores)
        if not done:
            differentiate(targets, blocks, work.slopes, np.bool_(False))
    scales[tree] = unit
    return step


@loop
def grow_trees(
    bins: Bytes,
    targets: Targets,
    blocks: Integers,
    plan: Plan,
    first_level: int,
    rule: Rule,
    grown: Grown,
    work: Scratch,
) -> None:
    """Grow the planned trees, and add them to the scores of `blocks`.

    The tests above `first_level` are already chosen.
    """
    trees = grown.trees
    for tree in range(len(plan.classes)):
        own_blocks = plan.blocks[tree]
        differentiate(targets, own_blocks, work.slopes, np.bool_(False))
        for level in range(rule.depth):
            if level >= first_level:
                choose_tests(bins, plan, trees, tree, level, rule, work)
            descend(bins, own_blocks, trees, tree, level, rule, work.nodes)
        _fit_leaves(targets, own_blocks, grown, tree, rule, work)
        step = _search_line(bins, targets, own_blocks, grown, tree, work) if rule.line_search else 1
        trees.scales[tree] *= rule.rate * step
        add_trees(bins, blocks, trees, tree, tree + 1, work.codes, targets.scores)
