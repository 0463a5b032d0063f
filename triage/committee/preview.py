"""What each member would be sent for a question. No member is opened or called."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from triage.committee.prompt import first_prompt
from triage.committee.question import Question
from triage.committee.secrets import is_masked
from triage.domain.member_config import MemberConfig


@dataclass(frozen=True)
class MemberPrompt:
    member: str
    prompt: Any
    """Chat messages, or the JSON for an agent."""
    shortened: bool


def preview(
    question: Question, committee: Sequence[MemberConfig]
) -> tuple[list[MemberPrompt], list[str]]:
    """Each member's prompt, and the fields of the case in which a credential was masked."""
    prompts = [(member.title, first_prompt(member, question)) for member in committee]
    masked = [path for path, value in question.case.fields if is_masked(value)]
    return [MemberPrompt(name, sent.body, sent.shortened) for name, sent in prompts], masked
