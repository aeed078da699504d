"""The arguments and options that commands share."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option


class MethodName(StrEnum):
    idt = "idt"
    dt = "dt"


class ProtocolName(StrEnum):
    voc = "voc"
    act = "act"


Videos = Annotated[
    str,
    Argument(
        metavar="VIDEOS",
        help="A video, a folder whose sub-folders name the classes, a glob in quotes, or a CSV or "
        "Parquet manifest; a path or an fsspec URL.",
        show_default=False,
    ),
]
Run = Annotated[str, Argument(metavar="RUN", help="A run folder.", show_default=False)]
Out = Annotated[
    str, Option(metavar="RUN", help="The run folder. A rerun does only what is missing.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")]
Model = Annotated[str, Option(metavar="RUN", help="The run folder that holds the trained model.")]
Method = Annotated[
    MethodName | None, Option(help="idt (the default) removes the camera's motion; dt does not.")
]
Preset = Annotated[
    str | None,
    Option(metavar="fast", help="Track over twice as fast, but not exactly as the authors do."),
]
Appearance = Annotated[
    bool,
    Option(
        "--appearance", help="Add a pretrained network's view of the frames; a 0.8 GB download."
    ),
]
Boxes = Annotated[
    str | None,
    Option(metavar="PATH", help="Person boxes for iDT: .bb files, or annotated tubes."),
]
People = Annotated[
    str | None,
    Option(metavar="MODEL", help="Find iDT's person boxes with a Hugging Face object detector."),
]
Detector = Annotated[
    str | None,
    Option(metavar="RUN", help="A trained TraMNet, to mask the actors and to fuse scores with."),
]
Scores = Annotated[
    list[str] | None,
    Option(
        metavar="PATH", help="Another model's scores to fuse with, as CSV or Parquet; repeatable."
    ),
]
Splits = Annotated[
    str | None,
    Option(
        metavar="PATH",
        help="A folder of split lists, one list, or a data set's pickle (X-GT.pkl#2 is split 2).",
    ),
]
LOG_FORMATS = "An event log, or a folder of them: CSV, Parquet, text, BORIS or ELAN."
Events = Annotated[
    str | None, Option(metavar="PATH", help=f"What happens when in long recordings. {LOG_FORMATS}")
]
Regions = Annotated[
    str | None,
    Option(metavar="PATH", help="A table of wells or cages, each of which has events of its own."),
]
GroupBy = Annotated[
    str | None,
    Option(
        metavar="REGEX|COLUMN", help="What marks clips of one source, which are held out together."
    ),
]
FoldPerGroup = Annotated[
    bool, Option("--fold-per-group", help="Make one fold for each group, leaving it out in turn.")
]
ANNOTATIONS = Option(
    metavar="PATH",
    help="True tubes: CSV, Parquet, CVAT's XML or zip, or a data set's .pkl or .mat.",
)
Workers = Annotated[
    int | None,
    Option(metavar="N", help="Videos at a time. Default: one a core, or a cluster's parallelism."),
]
DryRun = Annotated[
    bool,
    Option("--dry-run", "--dry_run", help="Check the inputs and the pipeline; run nothing."),
]
Config = Annotated[
    list[str] | None,
    Option("--config", metavar="FILE", help="A YAML file of settings; repeatable."),
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="One setting, such as svm.c=10; repeatable."),
]
