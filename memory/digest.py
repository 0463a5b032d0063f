"""Short keys for texts."""

from hashlib import blake2b


def digest(*parts: str) -> str:
    return blake2b("\0".join(parts).encode(), digest_size=12).hexdigest()
