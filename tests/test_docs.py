"""The manual's examples: `sh` and `python` blocks run in order; other commands and TOML parse."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer

from support import ROOT, quick_programs
from triage.cli import app
from triage.domain.config import Config, MemoryConfig
from triage.domain.member_config import MemberConfig
from triage.domain.source import Source

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_work(page, tmp_path):
    for name in ("data", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    path = f"{quick_programs()}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    text = page.read_text()
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "toml":
            Config.model_validate(tomllib.loads(code))
        elif language == "bash":
            for line in re.findall(r"^triage (.*)", code, re.MULTILINE):
                name, *arguments = shlex.split(line, comments=True)
                typer.main.get_command(app).commands[name].make_context(name, arguments)
        else:
            command = {"sh": ["bash", "-ec"], "python": [quick_programs() / "snippet"]}[language]
            done = subprocess.run(
                [*command, code],
                cwd=tmp_path,
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_every_setting_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    names = [
        name
        for model in (Config, MemberConfig, MemoryConfig, Source)
        for name in model.model_fields
    ]
    assert [name for name in names if not re.search(rf"[`\[\n]{name}\b", manual)] == []
