"""Runs the examples in the README and the docs, each page's in order in a folder of its own.

`python` blocks are executed, and so are the `napari-kernelboost` lines of `sh` blocks, except
`open`. A block is left out if the line before it is `<!-- not run: the reason -->`.
"""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from typer.testing import CliRunner

from napari_kernelboost.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run.*\n)?```(\w*)\n((?s:.*?))^```", re.MULTILINE)
COMMAND = re.compile(r"^napari-kernelboost (?!open)(.*)", re.MULTILINE)


def examples(page):
    for not_run, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python" and not not_run:
            yield code
        elif language in ("sh", "bash") and not not_run:
            for line in COMMAND.findall(code.replace("\\\n", "")):
                yield shlex.split(line, comments=True)


@pytest.fixture
def example_files(tmp_path, monkeypatch, blobs, blob_model):
    """model.kboost, and a.tif and b.tif in images/ with PNGs in labels/, truth/ and masks/."""
    monkeypatch.chdir(tmp_path)
    blob_model.save("model.kboost")
    for folder in ("images", "labels", "truth", "masks"):
        Path(folder).mkdir()
    for seed, name in enumerate("ab"):
        image, truth = blobs(seed=seed)
        tifffile.imwrite(f"images/{name}.tif", image)
        strokes = truth * (np.arange(truth.shape[1]) % 10 == 0)
        for folder, labels in {"labels": strokes, "truth": truth, "masks": truth > 0}.items():
            Image.fromarray(labels).save(f"{folder}/{name}.png")


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.name)
def test_examples_run(page, example_files):
    namespace = {}
    for example in examples(page):
        if isinstance(example, str):
            exec(compile(example, page.name, "exec"), namespace)
        else:
            result = CliRunner().invoke(app, example, catch_exceptions=False)
            assert result.exit_code == 0, f"{example}: {result.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
