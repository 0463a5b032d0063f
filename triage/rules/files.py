"""Rules as files: YAML for version control, and Markdown or text lists of house policy."""

import json
import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from triage.cases.times import AmbiguousDate, read_time
from triage.domain.config import explain
from triage.domain.errors import InputError
from triage.domain.rule import Rule, State
from triage.domain.task import Task

MAX_FILE_BYTES = 8 << 20
_ITEM = re.compile(r"\s*(?:[-*+•\u2013]|\d{1,4}[.)])\s+(?:\[[ xX]\]\s+)?(.*)")
# Above a line of dashes, a list's item or a sentence is a rule all the same.
_UNDERLINED_HEADING = re.compile(
    r"^(?<!\S\n)(?<!\S\r\n)(?!\d+[.)] )\w.*(?<![.\s])[ \r]*\n[=-]{3,}\s*$", re.MULTILINE
)
_DECORATION = re.compile(r"\s*(?:#{1,6}\s.*|[-=*_]{3,}\s*|<!--.*-->\s*)")


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")

    key: str = ""
    text: str
    verdict: str = ""
    when: str = ""
    expires: str = ""
    state: State = "active"
    author: str = ""
    cases: list[str] = []
    override: str = ""
    worded_by: str = ""
    always_ask: bool = False


class _Loader(yaml.BaseLoader):
    """The base loader reads only strings, lists and mappings, so `no` and `1.10` stay text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Of a key that is given twice, it would drop the first: a condition, or many rules."""
        found = super().construct_mapping(node, deep)
        unseen = set(found)
        for key, _ in node.value:
            if key.value not in unseen:
                cause = f"{key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=cause, problem_mark=key.start_mark)
            unseen.remove(key.value)
        return found


def read_expiry(text: str) -> datetime | None:
    """A bare date means the end of that day, in UTC."""
    if not text.strip():
        return None
    try:
        time = read_time(text.strip())
    except AmbiguousDate:
        time = None
    if time is None or time.year > 9000:
        raise InputError(f"The expiry {text[:40]!r} is not a clear date. Write it as 2027-01-31.")
    return time if ":" in text else time + timedelta(days=1)


def to_yaml(rules: Iterable[Rule]) -> str:
    entries = []
    for rule in rules:
        values = vars(rule) | {
            "expires": rule.expires and rule.expires.isoformat(),
            "cases": list(rule.cases),
        }
        entries.append({name: values[name] for name in _Entry.model_fields if values[name]})
    return yaml.safe_dump({"rules": entries}, sort_keys=False, allow_unicode=True, width=100)


def read_rules(path: Path, task: Task, author: str) -> list[Rule]:
    """All the file's rules. Any fault refuses it whole: half a policy can be worse than none."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
        if len(raw) > MAX_FILE_BYTES:
            raise InputError(f"{path}: over {MAX_FILE_BYTES >> 20} MB")
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: not UTF-8 text, at byte {error.start}. Save it as UTF-8."
        ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if path.suffix.lower() in (".csv", ".tsv", ".jsonl"):
        raise InputError(f"{path}: import a table of rules with `triage feedback import`.")
    structured = path.suffix.lower() in (".yaml", ".yml", ".json") or re.search(
        r"^rules:\s+- \w+: ", text, re.MULTILINE
    )
    entries = _yaml_entries(path, text) if structured else _list_items(text)
    if not entries and not structured:
        raise InputError(f"{path}: no rules")
    rules = []
    for number, entry in enumerate(entries, 1):
        try:
            rules.append(_rule(entry, author).checked(task))
        except (InputError, ValidationError) as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{path}, rule {number}: {cause}") from None
        if rules[-1].key and rules[-1].key in (rule.key for rule in rules[:-1]):
            raise InputError(
                f"{path}, rule {number}: its key is used twice. A new rule needs none."
            )
    return rules


def _rule(entry: Any, author: str) -> Rule:
    if isinstance(entry, dict):
        entry = {
            name.lower(): value for name, value in entry.items() if value not in ("", "null", "~")
        }
        entry |= {"state": entry["state"].lower()} if isinstance(entry.get("state"), str) else {}
    given = _Entry.model_validate({"text": entry} if isinstance(entry, str) else entry)
    return Rule(
        given.text,
        given.verdict,
        given.when,
        read_expiry(given.expires),
        given.state,
        given.author or author,
        given.cases,
        given.override,
        given.worded_by or None,
        key=given.key,
        always_ask=given.always_ask,
    )


def _yaml_entries(path: Path, text: str) -> list[Any]:
    try:
        document = yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(
            f"{place}: not valid YAML ({getattr(error, 'problem', 'unreadable')})"
        ) from None
    if isinstance(document, dict) and [name.lower() for name in document] == ["rules"]:
        (document,) = document.values()
    if not isinstance(document, list):
        raise InputError(f"{path}: expected a list under `rules:`")
    return document


def _list_items(text: str) -> list[str]:
    """The items of a list, with their sub-items and wrapped lines. With no list, each line."""
    text = re.sub(r"^```.*?^```|\A---\s.*?^---", "", text, flags=re.DOTALL | re.MULTILINE)
    text = _UNDERLINED_HEADING.sub("", text)
    lines = [
        "" if _DECORATION.fullmatch(line) else line.expandtabs(4) for line in text.splitlines()
    ]
    indents = [len(line) - len(line.lstrip()) for line in lines]
    bullets = [indent for line, indent in zip(lines, indents, strict=True) if _ITEM.match(line)]
    if not bullets:
        return [line.strip() for line in lines if line.strip()]
    items: list[str] = []
    inside = after_blank = False
    for line, indent in zip(lines, indents, strict=True):
        item = _ITEM.match(line)
        if item and (indent < min(bullets) + 2 or not inside):
            items.append(item[1].strip())
            inside = True
        elif line.strip():
            # An exception under a rule must stay with it, or the rule would be wider than written.
            inside = inside and (indent > min(bullets) or not after_blank)
            if inside:
                items[-1] += f" {line.strip()}"
        after_blank = not line.strip()
    return items
