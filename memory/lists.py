"""A named list or table of the organisation's own, such as its scanners or its assets."""

import ipaddress
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

from memory.noise import name_words

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

IDENTIFYING = re.compile(
    r"name|(?:ip|ipv|ip address|address|cidr|network|subnet|range|host|fqdn|computer|device|machine"
    r"|asset|server|e?mail|email address|upn|user|account|login|domain|hash|sha|scanner|vip)"
    r"(?:e?s| ?name| id)?"
)
"""The headings of columns by which a case may name a row."""
_NETWORK = re.compile(r"(?=.*[.:])[\da-f.:]+(?:/\d+|(?<=:)[\da-f]*)|[\da-f]*:[\da-f:]+")


@lru_cache(maxsize=1 << 12)
def address_of(value: str) -> Address | None:
    """With any port left out."""
    try:
        address = ipaddress.ip_address(value.partition(":")[0] if value.count(":") == 1 else value)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


class NamedList:
    def __init__(self, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        self.columns, self.rows = columns, rows
        self._indexes: dict[tuple[int, ...], _Index] = {}

    @cached_property
    def keys(self) -> tuple[int, ...]:
        """The columns that identify a row: those so headed, or else the first."""
        headings = enumerate(map(name_words, self.columns))
        return tuple(n for n, words in headings if IDENTIFYING.fullmatch(words)) or (0,)

    def column(self, name: str) -> int | None:
        plain = [re.sub(r"[\W_]", "", heading).lower() for heading in self.columns]
        return plain.index(name) if (name := re.sub(r"[\W_]", "", name)) in plain else None

    def find(self, value: str, columns: tuple[int, ...]) -> list[int]:
        """The rows that hold this value, given in lower case, or a network that it is in."""
        if columns not in self._indexes:
            self._indexes[columns] = _Index(self.rows, columns)
        return self._indexes[columns].find(value)


Lists = Mapping[str, NamedList]
NO_LISTS: Lists = {}


class _Index:
    def __init__(self, rows: Sequence[Sequence[str]], columns: tuple[int, ...]) -> None:
        self._texts: dict[str, list[int]] = defaultdict(list)
        # By IP version and the number of host bits, so that a search is one look-up for each size.
        self._networks: dict[tuple[int, int], dict[int, list[int]]] = defaultdict(dict)
        for place, row in enumerate(rows):
            for text in filter(None, {row[column].lower() for column in columns}):
                self._texts[text].append(place)
                if ("/" in text or ":" in text) and _NETWORK.fullmatch(text):
                    with suppress(ValueError):
                        self._add(ipaddress.ip_network(text, strict=False), place)

    def _add(self, network: ipaddress.IPv4Network | ipaddress.IPv6Network, place: int) -> None:
        free = network.max_prefixlen - network.prefixlen
        starts = self._networks[network.version, free]
        starts.setdefault(int(network.network_address) >> free, []).append(place)

    def find(self, value: str) -> list[int]:
        found = self._texts.get(value, [])
        if (":" in value or value.count(".") == 3) and (address := address_of(value)):
            found = found + self._texts.get(str(address), [])
            for (version, free), starts in self._networks.items():
                found += starts.get(int(address) >> free, []) if version == address.version else []
        return list(dict.fromkeys(found))
