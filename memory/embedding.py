"""Text to vectors, with a sentence-transformers model that loads on first use."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from huggingface_hub import try_to_load_from_cache
lazy from sentence_transformers import SentenceTransformer
lazy from transformers.utils import logging

Vectors = NDArray[np.float32]
_NEEDED_FILES = ("model.safetensors", "tokenizer.json")
_MAX_TOKENS = 256
_PROBES, _PROBE_TOKENS = 24, 6


def load_pretrained(load: Callable[..., Any], name: str, **options: Any) -> Any:
    """Load from the local cache if possible: a cached model would otherwise still call the hub."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    # From half a download, transformers would build a tokenizer that knows no word.
    if Path(name).exists() or all(try_to_load_from_cache(name, file) for file in _NEEDED_FILES):
        with suppress(OSError):
            return load(name, local_files_only=True, **options)
    return load(name, **options)


@cache
def _model(name: str) -> Any:
    # Half precision, in which some models are stored, is slow on most processors.
    options = {"device": "cpu", "model_kwargs": {"dtype": "float32"}}
    model = load_pretrained(SentenceTransformer, name, **options)
    model.max_seq_length = min(model.max_seq_length or _MAX_TOKENS, _MAX_TOKENS)
    return model


@cache
def _common_direction(name: str) -> Vectors:
    """What a model gives even to nonsense."""
    model = _model(name)
    tokens = np.linspace(0, len(model.tokenizer) - 1, _PROBES * _PROBE_TOKENS, dtype=int)
    probes = model.tokenizer.batch_decode(tokens.reshape(-1, _PROBES).T, skip_special_tokens=True)
    return _unit(model.encode(probes, normalize_embeddings=True, show_progress_bar=False).mean(0))


def embed(name: str, texts: Sequence[str]) -> Vectors:
    """One unit vector for each text, turned so that its first value is what all texts share."""
    model, common = _model(name), _common_direction(name)
    vectors = model.encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
    mirror = _unit(common - np.eye(1, len(common))[0])
    vectors -= 2 * np.outer(vectors @ mirror, mirror)
    for row, text in enumerate(texts):
        # To the model, all that it cannot read is the same. Its spelling stands in for that part.
        if not text.isascii() and (unread := _unreadable(model.tokenizer, text)):
            share = sum(map(len, unread)) / len("".join(text.split()))
            spelling = _spelling(unread, len(common))
            vectors[row] = max(1 - share, 0) * vectors[row] + np.sqrt(share) * spelling
    return _unit(vectors)


def distinctive(vectors: NDArray[np.floating[Any]]) -> Vectors:
    """Without what all texts share, so that unrelated ones have a cosine near 0 in any model."""
    return _unit(vectors[..., 1:])


def _unreadable(tokenizer: Any, text: str) -> list[str]:
    found = tokenizer(text, return_offsets_mapping=True, truncation=True, max_length=_MAX_TOKENS)
    spans = zip(found["input_ids"], found["offset_mapping"], strict=True)
    return [text[start:end] for token, (start, end) in spans if token == tokenizer.unk_token_id]


def _spelling(words: Sequence[str], dimensions: int) -> Vectors:
    """A random direction for each word: the same for the same word, and unlike for any other."""
    seeds = (zlib.crc32(word.encode()) for word in words)
    return _unit(sum(np.random.RandomState(seed).standard_normal(dimensions) for seed in seeds))


def _unit(vectors: Any) -> Vectors:
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(length, 1e-12), dtype=np.float32)
