"""Surrogate ids. They are random, so an export keeps its ids, and with them its hashes, in any store."""

import secrets


def new_id() -> int:
    return secrets.randbits(63)
