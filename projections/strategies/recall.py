from pydantic import Field

from foldlog.projections.recall.settings import RecallSettings
from foldlog.projections.strategies.base import Context, Selection, Strategy, newest


class Recall(Strategy, RecallSettings):
    """The recent messages, and the older passages that bear on the question."""

    keep_recent: int = Field(2, ge=0, description="Messages to keep before the question, in whole exchanges.")

    def select(self, context: Context) -> Selection:
        exchanges = context.exchanges
        if context.fits and self.top_k is None:
            return Selection(exchanges, recall=self if self.scope == "customer" else None)
        start, kept = len(exchanges) - 1, 0
        while start > 0 and kept < self.keep_recent:
            start -= 1
            kept += exchanges[start].size
        return Selection(newest(exchanges[start:], context.room * 2 // 3), recall=self)
