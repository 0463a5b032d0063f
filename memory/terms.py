"""A case as terms that people can read, for saying what moved and for naming clusters."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from memory.noise import MASK, mask
from memory.pattern import Field

SHORT_VALUE = 48
_WORD = re.compile(r"[^\W\d_][^\W_]{2,23}")


def words_in(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def terms_of(title: str, fields: Sequence[Field]) -> set[str]:
    """`path = value` for a short value, and `path: word` for each word of a long one."""
    found = {f"title = {mask('', title)}"} if title else set()
    for path, raw in fields:
        if (value := mask(path, raw)).strip("{}") == MASK or raw == title:
            continue
        if len(value) <= SHORT_VALUE and value.count(" ") < 3:
            found.add(f"{path} = {value}")
        else:
            found.update(f"{path}: {word}" for word in words_in(value))
    return found


def incidence(term_sets: Sequence[Collection[str]]) -> tuple[Any, list[str]]:
    """A sparse matrix of which case has which term, and the terms."""
    names = sorted(set().union(*term_sets))
    places = {name: place for place, name in enumerate(names)}
    columns = [places[term] for terms in term_sets for term in terms]
    starts = np.cumsum([0, *map(len, term_sets)])
    shape = (len(term_sets), len(names))
    matrix = sparse.csr_matrix((np.ones(len(columns)), columns, starts), shape=shape)
    matrix.sort_indices()
    return matrix, names
