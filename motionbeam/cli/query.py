"""The command that runs SQL on a run."""

import typer


def register(app: typer.Typer) -> None:
    pass
