"""The way back to an alert in the product that raised it."""

import re
from typing import Any, NamedTuple
from urllib.parse import quote

from triage.cases.paths import texts_at
from triage.cases.sources import sources_of
from triage.domain.config import Config

# No user name and no backslash, with which an address can seem to be on another host.
_WEB_ADDRESS = re.compile(r"https?://([a-z\d.-]+|\[[\da-f:]+\])(:\d+)?([/?#]\S*)?", re.I | re.ASCII)


class Link(NamedTuple):
    url: str
    host: str
    """To be shown, as whoever sent the alert chose it."""


def link_back(config: Config, source: str, case_id: str, original: dict[str, Any]) -> Link | None:
    known = sources_of(config.source)
    named = [product for product in known.products if product.name == source]
    for product in filter(None, [*named, known.product_of(original), known.plain]):
        urls = [url for path in product.link for url in texts_at(original, path)]
        if product.link_template:
            urls.insert(0, product.link_template.replace("{id}", quote(case_id, safe="")))
        for url in urls:
            if found := _WEB_ADDRESS.fullmatch(url):
                return Link(url, found[1].lower())
    return None
