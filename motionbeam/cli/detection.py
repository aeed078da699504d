"""The commands that train a detector, find tubes and score them."""

import json
from typing import Annotated

import typer

import motionbeam
from motionbeam.cli import messages
from motionbeam.cli import options as opt
from motionbeam.cli.jobs import TAKES_BEAM_OPTIONS, run_job


def register(app: typer.Typer) -> None:
    app.command()(train_detector)
    app.command(**TAKES_BEAM_OPTIONS)(detect)
    app.command()(evaluate_tubes)


def train_detector(
    context: typer.Context,
    videos: opt.Videos,
    annotations: Annotated[str, opt.ANNOTATIONS],
    out: opt.Out,
    splits: opt.Splits = None,
    start_from: Annotated[
        str | None, typer.Option(metavar="RUN", help="A trained detector to fine-tune.")
    ] = None,
    group_by: opt.GroupBy = None,
    workers: opt.Workers = None,
    config: opt.Config = None,
    set_: opt.Set = None,
) -> None:
    """Train a TraMNet action detector on videos with boxes."""
    run_job(
        context,
        motionbeam.train_detector,
        videos,
        out,
        annotations=annotations,
        splits=splits,
        start_from=start_from,
    )


def detect(
    context: typer.Context,
    videos: opt.Videos,
    model: opt.Model,
    out: opt.Out,
    flow_model: Annotated[
        str | None, typer.Option(metavar="RUN", help="A trained flow stream to fuse scores with.")
    ] = None,
    annotations: Annotated[str | None, opt.ANNOTATIONS] = None,
    splits: opt.Splits = None,
    workers: opt.Workers = None,
    config: opt.Config = None,
    set_: opt.Set = None,
    dry_run: opt.DryRun = False,
) -> None:
    """Find action tubes with a trained detector.

    With annotations, they are also scored.
    """
    run_job(
        context,
        motionbeam.detect,
        videos,
        out,
        model=model,
        flow_model=flow_model,
        annotations=annotations,
        splits=splits,
    )


def evaluate_tubes(
    truth: Annotated[str, opt.ANNOTATIONS],
    tubes: Annotated[
        str, typer.Option(metavar="PATH", help="Scored tubes: CSV, Parquet or a run folder.")
    ],
    protocol: Annotated[
        opt.ProtocolName, typer.Option(help="The rules of scoring.")
    ] = opt.ProtocolName.voc,
    splits: Annotated[
        str | None, typer.Option(metavar="PATH", help="Score only the videos of this test list.")
    ] = None,
    trimmed: Annotated[
        bool,
        typer.Option("--trimmed", help="Cut the tubes to the true spans, as for trimmed videos."),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure, as JSON.")] = False,
) -> None:
    """Score anyone's tubes: video-mAP and frame-mAP."""
    figures = motionbeam.evaluate_tubes(
        truth, tubes, protocol.value, splits=splits, trimmed=trimmed
    )
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        messages.print_tube_scores(figures)
