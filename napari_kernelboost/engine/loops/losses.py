"""The two losses and their derivatives.

Scores are log odds against class 0, twice the paper's phi. For a sample of class y the log loss
is log(sum(exp(s - s[y]))), and the exponential loss sum(exp((s - s[y]) / 2)) over the other
classes. With two classes these are the paper's.
"""

import numpy as np

from napari_kernelboost.engine.loops.compiling import loop
from napari_kernelboost.engine.loops.forest import index
from napari_kernelboost.engine.loops.lanes import LANES
from napari_kernelboost.engine.loops.records import Floats, Integers, Targets

_ZERO, _ONE = np.float32(0), np.float32(1)
_LARGEST_EXPONENT = np.float32(40)
_LEAST_CURVATURE = np.float32(1e-7)


@loop
def differentiate(
    targets: Targets, blocks: Integers, out: Floats, measure: bool | np.bool_
) -> float:
    """Write `out`, (classes, samples, 2): the loss's downhill slope, then its curvature.

    Returns the total loss if told to measure it.
    """
    scores, n_classes, loss = targets.scores, index(len(out)), 0.0
    for place in range(len(blocks)):
        block = index(blocks[place])
        for lane in range(index(LANES)):
            sample, at = block * index(LANES) + lane, index(place * LANES) + lane
            label, weight = index(targets.labels[sample]), targets.weights[sample]
            own, others = scores[block, label - index(1), lane] if label else _ZERO, _ZERO
            for rival in range(n_classes):
                odds = _ZERO
                if rival != label:
                    margin = (scores[block, rival - index(1), lane] if rival else _ZERO) - own
                    if targets.exponential:
                        odds = np.float32(weight * np.exp(min(0.5 * margin, 600.0)))
                    else:
                        odds = np.exp(min(margin, _LARGEST_EXPONENT))
                out[rival, at, 0] = odds
                others += odds
            if measure:
                loss += float(others if targets.exponential else weight * np.log1p(others))
            share = _ONE / (_ONE + others)
            for rival in range(n_classes):
                odds = -others if rival == label else out[rival, at, 0]
                if targets.exponential:
                    out[rival, at, 0], out[rival, at, 1] = -odds / 2, abs(odds) / 4
                else:
                    miss = abs(odds) * share
                    curvature = max(miss * (_ONE - miss), _LEAST_CURVATURE)
                    out[rival, at, 0] = -odds * share * np.float32(weight)
                    out[rival, at, 1] = curvature * np.float32(weight)
    return loss
