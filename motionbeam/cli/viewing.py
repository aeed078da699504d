"""The commands that show results."""

import typer


def register(app: typer.Typer) -> None:
    pass
