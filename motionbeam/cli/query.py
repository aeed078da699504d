"""The command that runs SQL on a run."""

from typing import Annotated

from typer import Argument, Option, Typer

from motionbeam.cli import messages
from motionbeam.cli import options as opt
from motionbeam.schemas.locations import redact


def register(app: Typer) -> None:
    app.command()(query)


def query(
    run: opt.Run,
    sql: Annotated[
        str, Argument(metavar="SQL", help='Such as "SELECT * FROM videos", or "SHOW TABLES".')
    ],
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write every row to this .csv or .parquet file.")
    ] = None,
    overwrite: opt.Overwrite = False,
    rows: Annotated[int, Option(metavar="N", min=1, help="The most rows to print.")] = 40,
) -> None:
    """Run DuckDB's SQL on a run's tables."""
    from motionbeam.results import queries

    if out is not None:
        num_rows = queries.write_query(run, sql, out, overwrite)
        messages.say(f"Wrote {messages.count(num_rows, 'row')} to {redact(out)}")
        return
    with queries.running_query(run, sql) as result:
        result.show(max_rows=rows)
