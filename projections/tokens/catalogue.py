"""Models' context windows and list prices, from the snapshot that ships in genai-prices."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


class Prices(NamedTuple):
    """US dollars a token."""

    input: float
    cached_read: float
    cache_write: float
    output: float


@lru_cache(maxsize=256)
def _lookup(model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    for name in (model, model.rpartition("/")[2]):
        try:
            return get_snapshot().find_provider_model(name, None, None, None)[1]
        except LookupError:
            continue
    return None


def window(model: str) -> int | None:
    info = _lookup(model)
    return info.context_window if info else None


def prices(model: str) -> Prices | None:
    """Today's prices at the lowest tier. A model with no cache price pays the input price there."""
    if (info := _lookup(model)) is None:
        return None
    listed = info.get_prices(datetime.now(UTC))

    def price(key: str, default: float) -> float:
        value = getattr(listed, f"{key}_mtok", None)
        return default if value is None else float(getattr(value, "base", value)) / 1e6

    sent = price("input", 0)
    return Prices(sent, price("cache_read", sent), price("cache_write", sent), price("output", 0))
