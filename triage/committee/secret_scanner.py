"""Vendors' token formats, by the rules of Kingfisher. It only scans: no token is tried online."""

import threading
from functools import cache

lazy from kingfisher_sdk import Scanner

# These take in a user's name or a header's too, and `secret_text` finds just the credential.
_TOO_WIDE = ("betterleaks.curl-", "betterleaks.generic-", "betterleaks.aws-access-token")
_LOADING = threading.Lock()


def scanner() -> Scanner:
    with _LOADING:
        return _load()


@cache
def _load() -> Scanner:
    return Scanner(base64=False)


def tokens_in(text: str) -> set[str]:
    # What is not `visible` only accompanies a credential: an account, a host, a client's id.
    return {
        finding.secret
        for finding in scanner().scan(text)
        if finding.visible and not finding.rule_id.startswith(_TOO_WIDE)
    }
