"""Text to vectors, with a sentence-transformers model that loads on first use."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


def load_pretrained(load: Callable[..., Any], name: str, **options: Any) -> Any:
    """Load from the local cache if possible: a cached model would otherwise still call the hub."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return load(name, local_files_only=True, **options)
    except OSError:
        return load(name, **options)


@cache
def _model(name: str) -> Any:
    from sentence_transformers import SentenceTransformer

    return load_pretrained(SentenceTransformer, name, device="cpu")


def embed(model: str, texts: Sequence[str]) -> NDArray[np.float32]:
    """One unit vector for each text."""
    vectors = _model(model).encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
    return np.asarray(vectors, dtype=np.float32)
