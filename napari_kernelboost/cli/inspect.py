"""The `inspect` command."""

from pathlib import Path
from typing import Annotated

import typer

from napari_kernelboost.cli import parameters as p
from napari_kernelboost.cli import terminal


def inspect(
    model: p.Model,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for the pictures.", file_okay=False)
    ],
    as_json: p.Json = False,
) -> None:
    """Draw what a model learned: its filters, where they look, and what mattered."""
    from napari_kernelboost.inspection.report import write_report

    with terminal.reporting_errors(as_json):
        loaded = p.load_model(model)
        output.mkdir(parents=True, exist_ok=True)
        files = write_report(loaded, output)
    if as_json:
        terminal.print_json({"files": files})
    else:
        for file in files:
            terminal.say(str(file))
