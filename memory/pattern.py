"""A case as memory sees it: every field, with the noise masked.

Cases that differ only in noise have the same pattern, and are called twins.
"""

import re
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from memory.noise import mask, name_words

# Raise it when patterns would come out differently: stored ones are then rebuilt.
VERSION = 1
SIGNATURE_BITS = 2048

Field = tuple[str, str]

_WORD = re.compile(r"\d+(?:\.\d+){3}|[^\W_]+|\.\.[/\\]|[;|`$<>]")
_PRIVATE_ADDRESS = re.compile(r"(?:10|127|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.")
_ADDRESS = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")
_PRIVILEGED = frozenset({"root", "admin", "administrator", "system"})
_HOST_NAME = re.compile(r"\b(?:host|computer|device|machine|agent)(?: ?name| hostname)?$")
_COMMAND_NAME = re.compile(r"\b(?:command|commandline|cmd|cmdline|script|args|argv)\b")
_BLOB = re.compile(r"[A-Za-z0-9+/]{32,}")
_COMMAND_TAIL_WORDS = 6
_GIST_WORDS = 120
_NAMED = 8


class Shape(IntEnum):
    """What sort of word a term is. Precedents that vary in one shape say nothing of another."""

    WORD = 0
    COMMAND = 1
    NUMBER = 2
    PRIVATE_ADDRESS = 3
    PUBLIC_ADDRESS = 4
    HOST = 5
    PRIVILEGED = 6
    SYMBOL = 7


# A term is a word in a field, packed as: 28 bits of field hash, 3 of shape, 32 of word hash.
# Its field and shape together are its slot.
def slot_of(term: int) -> int:
    return term >> 32


def shape_of(slot: int) -> int:
    return slot & 7


@dataclass(frozen=True, eq=False)
class Pattern:
    key: str
    kind: str
    """The detection that fired: the title, or the field names where there is none."""
    command: str | None
    """The end of the command that the case ran, which survives wrappers such as `cmd /c`."""
    packed_terms: bytes

    @property
    def term_array(self) -> NDArray[np.int64]:
        return np.frombuffer(self.packed_terms, dtype="<i8")

    @property
    def words(self) -> NDArray[np.int64]:
        return np.unique(self.term_array & 0xFFFFFFFF)

    @property
    def plain_words(self) -> frozenset[int]:
        """Without numbers and addresses, of which new ones are nothing new."""
        terms = self.term_array
        plain = ~np.isin(
            terms >> 32 & 7, (Shape.NUMBER, Shape.PRIVATE_ADDRESS, Shape.PUBLIC_ADDRESS)
        )
        return frozenset((terms[plain] & 0xFFFFFFFF).tolist())

    def terms(self) -> frozenset[int]:
        return frozenset(self.term_array.tolist())

    @cached_property
    def signature(self) -> NDArray[np.uint64]:
        """The terms as a bit set, so that overlap with many patterns is one array operation."""
        terms = self.term_array
        bits = np.zeros(SIGNATURE_BITS, dtype=np.bool_)
        bits[(terms ^ (terms >> 32) * 31) % SIGNATURE_BITS] = True
        return np.packbits(bits).view(np.uint64)


def digest(*parts: str) -> str:
    return blake2b("\0".join(parts).encode(), digest_size=12).hexdigest()


def substance(fields: Iterable[Field]) -> list[Field]:
    """The fields with their noise masked, in a fixed order."""
    return sorted((path, mask(path, value)) for path, value in fields)


def pattern_key(title: str, masked: Sequence[Field]) -> str:
    return digest(mask("", title), *(part for field in masked for part in field))


def pattern_of(title: str, fields: Sequence[Field]) -> Pattern:
    masked = substance(fields)
    hosts = frozenset(
        word for path, value in masked if _is_host(path) for word in _WORD.findall(value.lower())
    )
    terms = set(_terms("", mask("", title), frozenset()))
    for path, value in masked:
        terms.update(_terms(path, value, hosts))
    return Pattern(
        key=pattern_key(title, masked),
        kind=digest(mask("", title)) if title else digest(*sorted({path for path, _ in masked})),
        command=_command(masked),
        packed_terms=np.array(sorted(terms), dtype="<i8").tobytes(),
    )


def gist(title: str, fields: Sequence[Field]) -> str:
    """The text to embed. Models read a few hundred tokens, so it drops repeats and hashes."""
    values = sorted((value for _, value in substance(fields)), key=len, reverse=True)
    if not title and len(values) == 1:
        return values[0]
    text = _BLOB.sub("", " ".join([mask("", title), *values]))
    words = dict.fromkeys(word for word in re.findall(r"[^\W_]{2,}", text) if not word.isdigit())
    return " ".join(list(words)[:_GIST_WORDS])


def fields_with(words: Collection[int], title: str, fields: Sequence[Field]) -> list[str]:
    """Lines of `field: words` that spell out these hashed words, the fullest fields first."""
    found: dict[str, list[str]] = {}
    said: set[str] = set()
    for path, value in [("title", mask("", title)), *substance(fields)]:
        for word in _WORD.findall(value.lower()):
            if zlib.crc32(word.encode()) in words and word not in said:
                said.add(word)
                found.setdefault(path, []).append(word[:40])
    fullest = sorted(found, key=lambda path: (path != "title", -len(found[path])))
    return [f"{path}: {' '.join(found[path][:_NAMED])}" for path in fullest[:_NAMED]]


@lru_cache(maxsize=1 << 12)
def _is_host(path: str) -> bool:
    return bool(_HOST_NAME.search(name_words(path)))


@lru_cache(maxsize=1 << 12)
def _is_command(path: str) -> bool:
    return bool(_COMMAND_NAME.search(name_words(path)))


def _shape(word: str, path: str, hosts: frozenset[str]) -> Shape:
    if _ADDRESS.fullmatch(word):
        return Shape.PRIVATE_ADDRESS if _PRIVATE_ADDRESS.match(word) else Shape.PUBLIC_ADDRESS
    if not word[0].isalnum():
        return Shape.SYMBOL
    if word.replace(".", "").isdigit():
        return Shape.NUMBER
    if word in _PRIVILEGED:
        return Shape.PRIVILEGED
    if word in hosts:
        return Shape.HOST
    return Shape.COMMAND if _is_command(path) else Shape.WORD


@lru_cache(maxsize=1 << 14)
def _terms(path: str, value: str, hosts: frozenset[str]) -> tuple[int, ...]:
    field = zlib.crc32(path.encode()) >> 4 << 35
    return tuple(
        field | _shape(word, path, hosts) << 32 | zlib.crc32(word.encode())
        for word in set(_WORD.findall(value.lower()))
    )


def _command(masked: Sequence[Field]) -> str | None:
    # A parent's command is shared with its innocent children.
    own = [value for path, value in masked if _is_command(path) and "parent" not in path.lower()]
    words = re.findall(r"[^\W_]+", max(own, key=len, default="").lower())
    return digest(*words[-_COMMAND_TAIL_WORDS:]) if len(words) >= _COMMAND_TAIL_WORDS else None
