"""`token`."""

from typing import Annotated

import typer

from triage.cli.output import AsJson, opened, say, show, show_json, show_table
from triage.domain.people import ROLE_SCOPES, Role

commands = typer.Typer()

token = typer.Typer(no_args_is_help=True, help="Make, list and revoke API tokens.")
commands.add_typer(token, name="token")


@token.command()
def create(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="Recorded on its labels and rules.")] = None,
    role: Annotated[
        Role | None, typer.Option(help="A viewer reads, an analyst also labels, a lead does all.")
    ] = None,
    scope: Annotated[
        list[str] | None,
        typer.Option(help="intake (the default), read, review or lead. Repeat it."),
    ] = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    scopes = [word.strip() for given in scope or () for word in given.split(",")]
    scopes += ROLE_SCOPES[role] if role else ()
    with opened(context) as workspace:
        made, secret = workspace.tokens.create(name, scopes or ["intake"])
    show(secret)
    say(f"That is the token {made.name}, for {' and '.join(made.scopes)}. It is not shown again.")


@token.command("list")
def list_tokens(context: typer.Context, as_json: AsJson = False) -> None:
    """List the tokens, without their secrets."""
    with opened(context) as workspace:
        found = workspace.tokens.list()
    if as_json:
        return show_json(found)
    rows = (
        (
            t.name,
            ", ".join(t.scopes),
            f"{t.made_at:%F %R}",
            t.revoked_at and f"{t.revoked_at:%F %R}",
        )
        for t in found
    )
    show_table(["Name", "Scopes", "Made", "Revoked"], rows)


@token.command()
def revoke(context: typer.Context, name: str) -> None:
    """Stop a token from working, at once."""
    with opened(context) as workspace:
        workspace.tokens.revoke(name)
    show(f"The token {name} is revoked.")
