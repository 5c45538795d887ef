"""The `predict` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_kernelboost.cli import parameters as p
from napari_kernelboost.cli import terminal


def predict(
    model: p.Model,
    images: p.Images,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for results.", file_okay=False)
    ],
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Also write STEM_probabilities.tif.")
    ] = False,
    table: Annotated[
        bool, typer.Option("--table", help="Write measurements.csv: a row an image and class.")
    ] = False,
    objects: Annotated[
        bool, typer.Option("--objects", help="Also write STEM_objects.csv: a row an object.")
    ] = False,
    masks: Annotated[
        Path | None,
        typer.Option(help="Segment only inside these masks: a folder, or one file for all."),
    ] = None,
    format_: Annotated[
        Literal["tiff", "zarr"], typer.Option("--format", help="Write TIFF or OME-Zarr.")
    ] = "tiff",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Predict again the images that are already done.")
    ] = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this dask.distributed scheduler.")
    ] = None,
    threshold: p.Threshold = None,
    min_size: p.MinSize = None,
    split_touching: p.SplitTouching = None,
    axes: p.Axes = None,
    spacing: p.Spacing = None,
    threads: p.Threads = None,
    as_json: p.Json = False,
) -> None:
    """Segment images into STEM_segmentation.tif. Run it again to resume."""
    from napari_kernelboost.batch.options import BatchOptions
    from napari_kernelboost.batch.run import predict_files

    options = BatchOptions(
        probabilities, table, objects, masks, axes, p.pixel_size(spacing), format_, overwrite
    )
    with terminal.reporting_errors(as_json), terminal.progress_bar("Starting") as progress:
        loaded = p.load_model(model, threads)
        p.override_object_settings(
            loaded, threshold=threshold, min_size=min_size, split_touching=split_touching
        )
        report = predict_files(
            loaded, images, output, options, scheduler=scheduler, progress=progress
        )
    terminal.print_messages(report.results)
    if as_json:
        terminal.print_json(asdict(report))
    else:
        statuses = [result.status for result in report.results]
        terminal.say(
            f"Predicted {terminal.counted(statuses.count('done'), 'image')} into {output}; "
            f"{statuses.count('resumed')} already done, {statuses.count('failed')} failed."
        )
        if report.table:
            terminal.say(f"Table: {report.table}")
    raise typer.Exit(1 if report.failed else 0)
