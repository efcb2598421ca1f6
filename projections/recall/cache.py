"""A client's indexes of the tickets that it served last."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable
from threading import Lock
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foldlog.projections.recall.corpus import Corpus

LIMIT = 128 * 1024 * 1024


class RecallCache:
    """Holds `limit` bytes or one corpus, whichever is more. Threads may share it."""

    def __init__(self, limit: int = LIMIT) -> None:
        self._limit = limit
        self._held: OrderedDict[Hashable, tuple[Corpus, int]] = OrderedDict()
        self._bytes = 0
        self._lock = Lock()

    def get(self, key: Hashable) -> Corpus | None:
        held = self._held.get(key)
        return held[0] if held else None

    def put(self, key: Hashable, corpus: Corpus) -> None:
        size = corpus.bytes
        with self._lock:
            self._bytes += size - self._held.pop(key, (None, 0))[1]
            self._held[key] = corpus, size
            while self._bytes > self._limit and len(self._held) > 1:
                self._bytes -= self._held.popitem(last=False)[1][1]
