"""Makes the pictures of docs/filters.md. It needs a display, or xvfb-run.

python scripts/filter_screenshots.py
"""

import os
import sys
import tempfile
from pathlib import Path

import napari
import numpy as np
from PIL import Image

from napari_kernelboost.inspection import figures
from napari_kernelboost.inspection.sheet import Style, rendered
from napari_kernelboost.widgets.launch import prepare
from napari_kernelboost.widgets.viewport import go_to

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "benchmarks"))
from window import drag, picture_of, rest, settle, wait_until  # noqa: E402

VESSEL = (196, 352)


def write(name, pixels):
    path = ROOT / "docs" / "images" / f"filters-{name}.webp"
    Image.fromarray(pixels[..., :3]).save(path, quality=90, method=6)


def beside_canvas(viewer, panel):
    """The panel, and as much of the middle of the canvas as is as tall."""
    for _ in range(3):
        rest(0.2)
        wait_until(lambda: not panel.is_busy)
    right, canvas = np.asarray(picture_of(panel)), viewer.screenshot(flash=False)[..., :3]
    top, left = (np.array(canvas.shape[:2]) - (len(right), 400)) // 2
    return np.hstack([canvas[top : top + len(right), left : left + 400], right])


def screenshots():
    viewer = napari.Viewer()
    viewer.window.resize(1366, 860)
    settle(widget := prepare(viewer, []))
    widget.training.train_button.click()
    settle(widget)
    widget.tabs.setCurrentWidget(widget.filters)
    settle(widget)
    panel = widget.filters.inspection
    for layer in viewer.layers[1:]:
        layer.visible = False
    wait_until(lambda: panel.gallery.case is not None)
    case = panel.gallery.case
    go_to(viewer, case.frame, VESSEL, 520)
    write("gallery", beside_canvas(viewer, panel))

    panel.gallery.reveal(best := case.inspector.filters(label=2)[0])
    response = beside_canvas(viewer, panel)
    panel.gallery.picked.shown.setCurrentIndex(1)
    write("picked", np.hstack([beside_canvas(viewer, panel)[:, :400], response]))
    write("tree", rendered(figures.tree(case.inspector, best, Style(520)), 1))
    write("summary", rendered(figures.importances(case.inspector), 1))

    chances = case.evidence.prediction.probabilities(
        tuple(slice(at - 20, at + 20) for at in VESSEL)
    )
    pixel = np.add(np.unravel_index(chances[1].argmax(), chances[1].shape), VESSEL) - 20
    go_to(viewer, case.frame, pixel, 130)
    for name, page, theme in (("where", panel.where, "light"), ("why", panel.why, "dark")):
        viewer.theme = theme
        panel.tabs.setCurrentWidget(page)
        beside_canvas(viewer, panel)
        drag(widget, [pixel])
        write(name, beside_canvas(viewer, panel))
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KERNELBOOST_AUTOSAVE"] = folder
        screenshots()
