"""Small Hugging Face models that run in this process, so that the loop needs no key or server.

They are too small to write reasons. One pass gives the probability of each verdict, and every run
draws its own verdict from that.
"""

import asyncio
import math
import random
import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import torch
import transformers

from memory.embedding import load_pretrained
from triage.committee.member import Answer, CallFailed
from triage.committee.prompt import embedded_prompt
from triage.committee.question import Question
from triage.committee.replies import Reading
from triage.domain.member_config import EMBEDDED_PREFIX, MemberConfig

_Turns = tuple[tuple[str, str], ...]
# One pass at a time: each already uses every core.
_ONE_AT_A_TIME = threading.Lock()


class EmbeddedMember:
    destination: str | None = None

    def __init__(self, config: MemberConfig) -> None:
        self._config = config
        self._name = (config.model or "").removeprefix(EMBEDDED_PREFIX)
        try:
            _load(self._name)
        except (OSError, ValueError) as error:
            raise CallFailed(
                f"The model could not be loaded from Hugging Face. ({error})", "stop"
            ) from None

    async def ask(self, question: Question) -> Answer:
        verdicts, prompt = question.task.verdicts, embedded_prompt(question)
        turns = tuple((message["role"], message["content"]) for message in prompt.body)
        scores = await asyncio.to_thread(self._calibrated, turns, verdicts)
        weights = [
            math.exp((s - max(scores)) / max(self._config.temperature, 1e-3)) for s in scores
        ]
        odds = {verdict: w / sum(weights) for verdict, w in zip(verdicts, weights, strict=True)}
        (verdict,) = random.SystemRandom().choices(verdicts, weights)
        shares = ", ".join(f"{name} {share:.0%}" for name, share in odds.items())
        return Answer(
            Reading(verdict, f"Drawn from the model's odds: {shares}.", confidence=odds[verdict]),
            prompt,
            {"model": self._config.model, "temperature": self._config.temperature},
        )

    def _calibrated(self, turns: _Turns, verdicts: tuple[str, ...]) -> list[float]:
        """Less the scores for an empty case: small models favour one word, whatever they see."""
        with _ONE_AT_A_TIME:
            scores = _log_odds(self._name, turns, verdicts)
            bias = _log_odds(self._name, (turns[0], ("user", "N/A")), verdicts)
        return [score - offset for score, offset in zip(scores, bias, strict=True)]

    async def close(self) -> None:
        """The weights stay loaded, for the next round."""


@cache
def _load(name: str) -> tuple[Any, Any]:
    two_part = load_pretrained(transformers.AutoConfig.from_pretrained, name).is_encoder_decoder
    family = transformers.AutoModelForSeq2SeqLM if two_part else transformers.AutoModelForCausalLM
    model = load_pretrained(family.from_pretrained, name, dtype=torch.float32)
    return load_pretrained(transformers.AutoTokenizer.from_pretrained, name), model.eval()


@lru_cache(maxsize=256)
def _log_odds(name: str, turns: _Turns, verdicts: tuple[str, ...]) -> tuple[float, ...]:
    tokenizer, model = _load(name)
    # Text in a case that spells a control token must not become one.
    for token in tokenizer.all_special_tokens:
        turns = tuple(
            (role, text.replace(token, f"{token[0]} {token[1:]}")) for role, text in turns
        )
    if model.config.is_encoder_decoder or not tokenizer.chat_template:
        marks = {"system": "{}\n", "user": "\nQ: {}\nA:", "assistant": " {}\n"}
        prompt = tokenizer("".join(marks[role].format(text) for role, text in turns)).input_ids
    else:
        messages = [{"role": role, "content": text} for role, text in turns]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    endings = [
        [*tokenizer(v, add_special_tokens=False).input_ids, tokenizer.eos_token_id]
        for v in verdicts
    ]
    scores = _score(model, prompt, [], dict(enumerate(endings)))
    return tuple(scores[index] for index in range(len(verdicts)))


def _score(
    model: Any, prompt: list[int], said: list[int], endings: dict[int, list[int]]
) -> dict[int, float]:
    """Log probabilities among the verdicts, with one pass wherever their spellings part."""
    if len(endings) == 1 or not all(endings.values()):
        return dict.fromkeys(endings, 0.0)
    branches: dict[int, dict[int, list[int]]] = defaultdict(dict)
    for index, (token, *rest) in endings.items():
        branches[token][index] = rest
    chances = _next_token(model, prompt, said, list(branches))
    return {
        index: chance + score
        for (token, branch), chance in zip(branches.items(), chances, strict=True)
        for index, score in _score(model, prompt, [*said, token], branch).items()
    }


def _next_token(
    model: Any, prompt: list[int], said: list[int], among: Sequence[int]
) -> list[float]:
    with torch.inference_mode():
        if model.config.is_encoder_decoder:
            start = torch.tensor([[model.config.decoder_start_token_id, *said]])
            output = model(input_ids=torch.tensor([prompt]), decoder_input_ids=start)
        else:
            output = model(
                input_ids=torch.tensor([prompt + said]), logits_to_keep=1, use_cache=False
            )
    return list(output.logits[0, -1, among].log_softmax(0).tolist())
