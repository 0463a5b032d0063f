"""A case as memory sees it: every field, with the noise masked.

Cases that differ only in noise have the same pattern, and are called twins.
"""

import re
import struct
import unicodedata
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import chain, pairwise

import numpy as np
import orjson
from numpy.typing import NDArray

from memory.digest import digest
from memory.noise import GUID, MASK, is_command, mask
from memory.tokens import ADDRESS, PRIVATE_ADDRESS, is_host, tokenise

SIGNATURE_BITS = 2048

Field = tuple[str, str]

# Vowel signs and accents, which `\w` leaves out, from Latin to Khmer.
_MARKS = "".join(c for c in map(chr, range(0x300, 0x1800)) if unicodedata.category(c)[0] == "M")
_LETTERS = rf"[^\W_]+(?:[{_MARKS}]+[^\W_]*)*"
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED_LETTER = r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
_UNSPACED = re.compile(f"({UNSPACED_LETTER}+)")
_PLAIN_WORD = re.compile(_LETTERS)
_WORD = re.compile(rf"\d+(?:\.\d+){{3}}|{_LETTERS}|\.\.[/\\]|[;|`$<>]")
_PRIVILEGED = frozenset({"root", "admin", "administrator", "system"})
_ITEM_NUMBER = re.compile(r"\[\d+\]")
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
    layout: str
    """The same for cases whose tokens can be compared place by place."""
    set_aside: str
    """A digest of the fields that no prompt shows, or empty."""
    packed_terms: bytes
    packed_tokens: bytes

    @property
    def tokens(self) -> NDArray[np.int64]:
        return np.frombuffer(self.packed_tokens, dtype="<i8")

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


def substance(fields: Iterable[Field]) -> list[Field]:
    """The fields with their noise masked, in a fixed order. Paths must number a list's items."""
    return sorted([(path, mask(path, value)) for path, value in fields])


def kind_name(title: str) -> str:
    return GUID.sub(MASK, mask("", title))


def pattern_key(title: str, masked: Sequence[Field], set_aside: Sequence[Field]) -> str:
    return blake2b(orjson.dumps([mask("", title), masked, set_aside]), digest_size=12).hexdigest()


def pattern_of(title: str, fields: Sequence[Field], set_aside: Sequence[Field] = ()) -> Pattern:
    parts = (title, substance(fields), substance(set_aside))
    return masked_pattern(pattern_key(*parts), *parts)


def masked_pattern(
    key: str, title: str, masked: Sequence[Field], set_aside: Sequence[Field]
) -> Pattern:
    names = [value.lower() for path, value in masked if is_host(path)]
    hosts = frozenset([*names, *(name.partition(".")[0] for name in names if name[:1].isalpha())])
    parts = [_parts(path, value, hosts) for path, value in [("", mask("", title)), *masked]]
    layout, tokens, terms = zip(*parts, strict=True)
    unseen = digest(*chain(*set_aside)) if set_aside else ""
    paths = sorted({plain_path(path) for path, _ in masked}) if not title else []
    return Pattern(
        key=key,
        kind=digest(kind_name(title)) if title else digest(*paths),
        command=_command(masked),
        layout=blake2b(orjson.dumps([unseen, layout]), digest_size=12).hexdigest(),
        set_aside=unseen,
        packed_terms=_distinct(b"".join(terms)),
        packed_tokens=b"".join(tokens),
    )


def _distinct(packed: bytes) -> bytes:
    """On so few terms, `np.unique` takes over twice as long."""
    terms = np.sort(np.frombuffer(packed, dtype="<i8"))
    return bytes(terms[:1].tobytes() + terms[1:][terms[1:] != terms[:-1]].tobytes())


def gist(title: str, fields: Sequence[Field]) -> str:
    return masked_gist(title, substance(fields))


def masked_gist(title: str, masked: Sequence[Field]) -> str:
    """The text to embed. Models read a few hundred tokens, so it drops repeats and hashes."""
    values = sorted((value for _, value in masked), key=len, reverse=True)
    if not title and len(values) == 1:
        return values[0]
    words = dict.fromkeys(chain.from_iterable(map(_gist_words, [mask("", title), *values])))
    return " ".join(list(words)[:_GIST_WORDS])


@lru_cache(maxsize=1 << 14)
def _gist_words(value: str) -> tuple[str, ...]:
    text = _BLOB.sub("", GUID.sub("", value))
    words = _PLAIN_WORD.findall(text)
    return tuple(w for w in words if not w.isdigit() and (len(w) > 1 or not w.isascii()))


def _words(value: str) -> list[str]:
    """In lower case. A script without spaces gives each pair of neighbouring characters."""
    words = _WORD.findall(value.lower())
    if value.isascii():
        return words
    found: list[str] = []
    for word in words:
        for place, part in enumerate(_UNSPACED.split(word)):
            found += map("".join, pairwise(part)) if place % 2 and part[1:] else [part]
    return list(filter(None, found))


def fields_with(words: Collection[int], title: str, fields: Sequence[Field]) -> list[str]:
    """Lines of `field: words` that spell out these hashed words, the fullest fields first."""
    found: dict[str, list[str]] = {}
    said: set[str] = set()
    for path, value in [("title", mask("", title)), *substance(fields)]:
        for word in _words(value):
            if zlib.crc32(word.encode()) in words and word not in said:
                said.add(word)
                found.setdefault(path, []).append(word[:40])
    fullest = sorted(found, key=lambda path: (path != "title", -len(found[path])))
    return [f"{path}: {' '.join(found[path][:_NAMED])}" for path in fullest[:_NAMED]]


def _shape(word: str, path: str, hosts: frozenset[str]) -> Shape:
    if ADDRESS.fullmatch(word):
        return Shape.PRIVATE_ADDRESS if PRIVATE_ADDRESS.match(word) else Shape.PUBLIC_ADDRESS
    if word.isascii() and not word[0].isalnum():
        return Shape.SYMBOL
    if word.replace(".", "").isdigit():
        return Shape.NUMBER
    if word in _PRIVILEGED:
        return Shape.PRIVILEGED
    if word in hosts:
        return Shape.HOST
    return Shape.COMMAND if is_command(path) else Shape.WORD


@lru_cache(maxsize=1 << 12)
def plain_path(path: str) -> str:
    return _ITEM_NUMBER.sub("", path)


@lru_cache(maxsize=1 << 16)
def _parts(path: str, value: str, hosts: frozenset[str]) -> tuple[tuple[str, str], bytes, bytes]:
    """A field's share of the layout, the tokens and the terms."""
    punctuation, tokens = tokenise(name := plain_path(path), value, hosts)
    field = zlib.crc32(name.encode()) >> 4 << 35
    # A GUID's five pieces would outweigh the words around it.
    terms = [
        field | _shape(word, name, hosts) << 32 | zlib.crc32(word.encode())
        for word in set(_words(GUID.sub("", value)))
    ]
    return (path, punctuation), tokens, struct.pack(f"<{len(terms)}q", *terms)


def _command(masked: Sequence[Field]) -> str | None:
    # A parent's command is shared with its innocent children.
    own = [value for path, value in masked if is_command(path) and "parent" not in path.lower()]
    words = re.findall(r"[^\W_]+", max(own, key=len, default="").lower())
    return digest(*words[-_COMMAND_TAIL_WORDS:]) if len(words) >= _COMMAND_TAIL_WORDS else None
