"""The policy keys that steer recall."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class RecallSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    top_k: int | None = Field(default=None, ge=0)
    """The most passages to quote. Without it they fill the budget."""

    order: Literal["chronological", "edges"] = "chronological"
    """`edges` puts the best passages at both ends and the weakest in the middle."""

    scope: Literal["ticket", "customer"] = "ticket"
    """`customer` also searches the same customer's earlier tickets."""

    embedder: Literal["local"] | None = None
    """The model whose embeddings are fused with the lexical score."""
