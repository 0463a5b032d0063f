"""`add`."""

from pathlib import Path
from typing import Annotated

import typer

from triage.cli.options import DayFirst, Fields, Labels, Source, pairs
from triage.cli.output import AsJson, given, opened, say, say_problems, show, show_json
from triage.domain.wording import counted
lazy from triage.cases.intake import Added

commands = typer.Typer()

_MAX_PATHS_SHOWN = 3
_REMEDIES = {
    "time": "Write 2027-01-31T09:00Z, or give --day-first, --month-first or --field time=PATH.",
    "severity": "Give its scale in a [[source]] in triage.toml, or use --field severity=PATH.",
}


@commands.command()
def add(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help="Files or folders of cases; - is stdin.")],
    source: Source = None,
    labels: Labels = False,
    fields: Fields = None,
    day_first: DayFirst = None,
    as_json: AsJson = False,
) -> None:
    """Store cases."""
    with opened(context) as workspace:
        added = workspace.add(
            *map(given, files),
            source=source,
            labels=labels,
            fields=pairs("--field", fields),
            day_first=day_first,
        )
    if as_json:
        show_json(added.counts | ({"labels": added.labels} if labels else {}))
    else:
        show(describe_added(added))
    say_how_read(added)
    raise typer.Exit(exit_status(added))


def exit_status(added: Added) -> int:
    return 0 if not added.rejected else 1 if added.added or added.duplicates else 2


def describe_added(added: Added) -> str:
    known = counted(added.duplicates, "duplicate")
    unused = f"{added.skipped:,} skipped, {added.rejected:,} rejected"
    labels = f" and {counted(added.labels, 'label')}" if added.labels else ""
    return f"Added {counted(added.added, 'case')}{labels} ({known}, {unused})."


def say_how_read(added: Added) -> None:
    """Which field was taken for each part, and what was not found, understood or used."""
    total, taken, missing = added.added + added.duplicates, [], []
    for part, counts in added.fields.items():
        paths = [path for path, _ in counts.most_common() if path]
        if paths:
            more = " and others" if paths[_MAX_PATHS_SHOWN:] else ""
            taken.append(f"the {part} from {' or '.join(paths[:_MAX_PATHS_SHOWN])}{more}")
        if lacking := counts[""] - sum(n for one, n in added.unread.items() if one.part == part):
            missing.append(part + ("" if lacking == total else f" in {counted(lacking, 'record')}"))
    if taken:
        say(f"Took {', '.join(taken)}.")
    if missing:
        say(f"Found no {', no '.join(missing)}. To name a field, use --field NAME=PATH.")
    say_problems(
        [
            f"Could not read the {part} of {counted(n, 'record')}, such as {text!r} in {path}. "
            + _REMEDIES[part]
            for (part, path, text), n in added.unread.most_common()
        ]
    )
    say_problems(added.rejections, added.rejected)
    say_problems(
        [
            f"The disposition {word!r} ({counted(n, 'case')}) is not a known verdict, so is no "
            "label. To make it one, add it to [task.synonyms] in triage.toml, and add again."
            for word, n in added.unknown_dispositions.most_common()
        ]
    )
