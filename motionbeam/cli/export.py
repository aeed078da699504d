"""The command that writes tubes for an annotation tool."""

import typer


def register(app: typer.Typer) -> None:
    pass
