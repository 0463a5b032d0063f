"""`prompt`."""

import typer

from triage.cli.output import AsJson, json_bytes, opened, show, show_json, show_table

commands = typer.Typer()


@commands.command()
def prompt(context: typer.Context, id: str, as_json: AsJson = False) -> None:
    """Show what each member would be sent for a case, and what is kept back. No model is called."""
    with opened(context, existing=True) as workspace:
        found = workspace.prompt(id)
    if as_json:
        return show_json(found)
    for sent in found.members:
        show(f"To {sent.member}{' (the case is shortened)' * sent.shortened}", style="bold")
        if isinstance(sent.prompt, list):
            for message in sent.prompt:
                show(f"[{message['role']}]\n{message['content']}\n")
        else:
            show(json_bytes(sent.prompt).decode())
    show(f"Masked: {', '.join(found.masked) or 'nothing'}", style="bold")
    show("Hidden:" if found.hidden else "Hidden: nothing", style="bold")
    show_table(None, found.hidden)
