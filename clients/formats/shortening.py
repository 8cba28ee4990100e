"""What stands in a token for text that was taken out of it."""

import hashlib

MASK = "<*>"
_HASH_BYTES = 8


def fingerprint(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=_HASH_BYTES).hexdigest()


def shorten(text: str, limit: int) -> str:
    """Cut a long token, and add a hash of the whole so that different ones stay different."""
    if len(text) <= limit:
        return text
    ending = f"…{fingerprint(text.encode())}"
    return text[: limit - len(ending)] + ending


def disguise(key: str) -> str:
    """For a key that is a secret. Different ones stay different."""
    return f"#{fingerprint(key.encode())}"
