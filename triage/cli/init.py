"""`init`."""

from typing import Annotated

import typer

from triage.cli.output import show
lazy from triage.domain.config import FILE_NAME, workspace_folder, write_config

commands = typer.Typer()


@commands.command()
def init(
    context: typer.Context,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A member, in litellm's spelling. Repeat it for more."),
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The server of these models.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(help="alert-triage (the default) or hotel-reviews.")
    ] = None,
) -> None:
    """Write a commented triage.toml, or add members to it."""
    path = workspace_folder(context.obj) / FILE_NAME
    write_config(path, task, model or [], base_url)
    show(f"Wrote {path}.")
