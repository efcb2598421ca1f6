"""The policy keys that steer recall."""

import hashlib
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from foldlog.projections.endpoints import Endpoint


class RemoteModel(Endpoint):
    model: str = Field(min_length=1)

    timeout: float = Field(default=2, gt=0, le=60)
    """The seconds that a turn waits for this model before it goes on without."""


Embedder = Literal["local"] | RemoteModel


class RecallSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    top_k: int | None = Field(default=None, ge=0)
    """The most passages to quote. Without it they fill the budget."""

    order: Literal["chronological", "edges"] = "chronological"
    """`edges` puts the best passages at both ends and the weakest in the middle."""

    scope: Literal["ticket", "customer"] = "ticket"
    """`customer` also searches the same customer's earlier tickets."""

    embedder: Embedder | None = None
    """The model whose embeddings are fused with the lexical score."""

    rewrite: RemoteModel | None = None
    """A chat model that turns a follow-up into a question that stands alone."""

    @field_validator("embedder", mode="before")
    @classmethod
    def _one_or_the_other(cls, given: Any) -> Any:
        """Pydantic would report the faults of both alternatives."""
        if isinstance(given, dict):
            return RemoteModel.model_validate(given)
        if given is None or given == "local" or isinstance(given, RemoteModel):
            return given
        raise ValueError('it must be "local", or an endpoint such as {"model": "text-embedding-3-small"}')


def embedder_key(embedder: Embedder) -> str:
    """Equal for embedders whose vectors can be compared."""
    if isinstance(embedder, str):
        return embedder
    return hashlib.sha256(ascii((embedder.model, embedder.base_url)).encode()).hexdigest()[:12]
