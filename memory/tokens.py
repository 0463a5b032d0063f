"""A case's values as a row of tokens, so that two cases of one layout can be set side by side.

The layout is all but the tokens: field names, the order of list items, and punctuation.
A token is an integer: its role; its sort, which is its place and form; and a hash of its text, or
the number itself.
"""

import re
import struct
import unicodedata
import zlib
from enum import IntEnum
from functools import lru_cache
from hashlib import blake2b

from memory.noise import is_command, name_words

ROLE_SHIFT, SORT_SHIFT = 60, 44

ADDRESS = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")
PRIVATE_ADDRESS = re.compile(r"(?:10|127|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.")
_TOKEN = re.compile(r"(\w(?:[\w.-]*\w)?)")
_NUMBER = re.compile(r"(?:0|[1-9]\d{0,14})(?:\.\d{1,6})?", re.ASCII)
_HOST_NAME = re.compile(r"\b(?:host|computer|device|machine|agent)(?: ?name| hostname)?$")
_OTHER_END = re.compile(r"\b(?:dest|destination|dst|target|remote|url|http|request|headers?)\b")
# Under these names a number stands for something, and one between two others is no nearer to them.
_CODE_NAME = re.compile(
    r"(?:id|port|code|status|type|level|severity|version|result|error|mask|mode|flags?|name|title"
    r"|ip|address|sid|upn|user|account|hash|sha|md|url|path|key|country|state|city|asn|proto\w*)$"
)
_PRIVILEGED = re.compile(r"root|admin|system|sudo|krbtgt|^0$|-(?:500|512|519)$")
_INDICATOR_NAME = re.compile(r"port$|country|\bgeo|domain|dest|\bdst|remote|\burl\b.")
_INDICATOR = re.compile(r"[\da-fA-F]{32,}|(?:[\w-]+\.){2,}[a-z]{2,}|.+\.(?:com|net|org|io)")
# What ran, and how it ended: five harmless values say nothing of a sixth.
_TELLING_NAME = re.compile(
    r"\b(?:outcome|result|action|operation|disposition|decision|verdict|status|method|role"
    r"|process|image|executable|exe|program|parent)(?: name| path)?$"
)
_EXTENSION = re.compile(r"\.([a-z][a-z\d]{1,3})$")
_MAX_TOKEN_CHARS = 80


class Role(IntEnum):
    WORD = 0
    QUANTITY = 1
    HOST = 2
    """The name of the machine that the case is about, wherever it stands."""
    FIXED = 3
    """Harmless commands can vary all they like, and the next one still be an attack."""
    INDICATOR = 4
    """A public address, domain, hash, port or country: what attacks are known by."""


@lru_cache(maxsize=1 << 12)
def is_host(path: str) -> bool:
    words = name_words(path)
    return bool(_HOST_NAME.search(words)) and not _OTHER_END.search(words)


def is_privileged(text: str) -> bool:
    return bool(_PRIVILEGED.search(text.lower()))


def tokenise(path: str, value: str, hosts: frozenset[str]) -> tuple[str, bytes]:
    """The punctuation of a masked value, and its packed tokens. `hosts` are in lower case."""
    parts = _TOKEN.split(value)
    tokens = [
        _token(path, place, text, len(parts) == 3, text.lower() in hosts)
        for place, text in enumerate(parts[1::2])
    ]
    return "\1".join(parts[::2]), b"".join(tokens)


def _role(path: str, text: str, alone: bool) -> Role:
    name = name_words(path)
    if is_command(path) or _TELLING_NAME.search(name) or len(text) > _MAX_TOKEN_CHARS:
        return Role.FIXED
    # In running text, nothing says what a number means.
    if alone and _NUMBER.fullmatch(text) and not _CODE_NAME.search(name):
        return Role.QUANTITY
    if _INDICATOR_NAME.search(name) or _INDICATOR.fullmatch(text) or _is_public(text):
        return Role.INDICATOR
    return Role.WORD


def _is_public(text: str) -> bool:
    return bool(ADDRESS.fullmatch(text)) and not PRIVATE_ADDRESS.match(text)


@lru_cache(maxsize=1 << 16)
def _token(path: str, place: int, text: str, alone: bool, host: bool) -> bytes:
    role = Role.HOST if host else _role(path, text, alone)
    if role == Role.QUANTITY:
        # The bits of floats that are not negative are in the order of their values.
        form, identity = "", int.from_bytes(struct.pack(">d", float(text))) >> 19
    else:
        # Machines of one fleet differ in their number.
        form = (
            re.sub(r"\d+", "", text.lower().partition(".")[0]) if role == Role.HOST else _form(text)
        )
        identity = int.from_bytes(blake2b(text.encode(), digest_size=6).digest()) >> 4
    sort = zlib.crc32((form if role == Role.HOST else f"{path} {place} {form}").encode()) % (
        1 << ROLE_SHIFT - SORT_SHIFT
    )
    return struct.pack("<q", role << ROLE_SHIFT | sort << SORT_SHIFT | identity)


def _form(text: str) -> str:
    """What a new value must share with a labelled one: script, signs, file type, and privilege."""
    lower = text.lower()
    if is_privileged(text):
        return lower
    if ADDRESS.fullmatch(text):
        return "public address" if _is_public(text) else "private address"
    scripts = {unicodedata.name(c, "?").split()[0] for c in text if not c.isascii()}
    extension = _EXTENSION.search(lower)
    signs = sorted(set(text) & set(".-_"))
    return str((sorted(scripts), signs, text.isdigit(), extension and extension[1]))
