"""Ollama drops the start of a prompt that is too long, which is the instructions, and answers."""

from typing import Any

from triage.committee.member import token_count
from triage.committee.transports import ProviderError
from triage.domain.member_config import MemberConfig

# One size for all of a member's calls, as a change makes Ollama load the model again.
_CONTEXT_TOKENS = 16_384
_SMALLEST_CONTEXT = 512


def parameters(config: MemberConfig) -> dict[str, Any]:
    """Ask for room, and for an error in place of a cut, before the reply or during it."""
    if not config.ollama:
        return {}
    return {"num_ctx": _context(config), "extra_body": {"truncate": False, "shift": False}}


def raise_if_cut(config: MemberConfig, response: dict[str, Any]) -> None:
    """Older servers ignore `truncate`, and the OpenAI-compatible route takes no such option.

    There, a cut prompt fills the context exactly. A model's own context, or the server's default,
    is not known here, but is a power of two.
    """
    if not config.ollama and response.get("system_fingerprint") != "fp_ollama":
        return
    read = token_count(response.get("usage"), "prompt_tokens") or 0
    written = token_count(response.get("usage"), "completion_tokens") or 0
    if (read >= _SMALLEST_CONTEXT and read.bit_count() == 1) or (
        (config.ollama or config.context_tokens) and read + written >= _context(config)
    ):
        raise ProviderError(413, "Ollama cut the prompt", {})


def _context(config: MemberConfig) -> int:
    return config.context_tokens or _CONTEXT_TOKENS
