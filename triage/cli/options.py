"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from triage.domain.errors import InputError

Source = Annotated[
    str | None, typer.Option(help="Keeps these ids apart. The default is the product's name.")
]
Labels = Annotated[
    bool, typer.Option("--labels", help="Take analysts' dispositions in the files as labels.")
]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--field", metavar="NAME=PATH", help="Where the id, title, time, severity or label is."
    ),
]
DayFirst = Annotated[
    bool | None,
    typer.Option("--day-first/--month-first", help="How to read a date such as 01/02/2027."),
]
Votes = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Use these recorded votes; call no model.")
]
Embedded = Annotated[
    bool, typer.Option("--embedded", help="Use the small built-in models, to try the loop.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Estimate calls and cost; call no model.")]
Preview = Annotated[
    bool, typer.Option("--dry-run", help="Show what it would do, and store nothing.")
]
Override = Annotated[
    str | None,
    typer.Option(metavar="REASON", help="Go ahead though it dismisses labelled attacks."),
]
Report = Annotated[
    Path | None, typer.Option(metavar="PAGE", help="Write an HTML page for a manager here.")
]
Minutes = Annotated[
    float, typer.Option(min=0, max=1440, help="For the page: what an alert takes an analyst.")
]
Truth = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Rows of id and verdict. The default is the dispositions."),
]
MaxCost = Annotated[
    float | None, typer.Option(min=0, metavar="DOLLARS", help="Stop before spending more.")
]


Analyst = Annotated[
    str | None, typer.Option(metavar="NAME", help="The default is your login name.")
]


TABLE_ROWS = 50
Limit = Annotated[
    int | None,
    typer.Option(min=0, max=10**9, help=f"The default is {TABLE_ROWS}, and all with --json."),
]
Port = Annotated[int, typer.Option(min=1, max=65535)]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")]
LOOPBACK, CONSOLE_PORT, API_PORT = "127.0.0.1", 8501, 8600


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    """The values of an option that is written NAME=VALUE."""
    if wrong := [pair for pair in given or () if "=" not in pair]:
        raise InputError(f"{option} {wrong[0]!r} has no '='. Write it as NAME=VALUE.")
    parts = (pair.partition("=") for pair in given or ())
    return {name.strip().lower(): value.strip() for name, _, value in parts}
