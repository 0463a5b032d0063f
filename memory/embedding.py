"""Text to vectors, with a sentence-transformers model that loads on first use."""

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

_NEEDED_FILES = ("model.safetensors", "tokenizer.json")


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

    return load_pretrained(SentenceTransformer, name, device="cpu")


def embed(model: str, texts: Sequence[str]) -> NDArray[np.float32]:
    """One unit vector for each text."""
    vectors = _model(model).encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
    return np.asarray(vectors, dtype=np.float32)
