from collections.abc import Sequence

from pydantic import Field

from foldlog.projections.exchanges import Exchange
from foldlog.projections.recipe import Style
from foldlog.projections.strategies.base import (
    Context,
    Selection,
    fold_before,
    newest,
    since,
    tokens,
)
from foldlog.projections.strategies.recall import Recalling, whole_room

# Shares of the room once the ticket has outgrown it. Recalled passages take what is left.
SUMMARY = 0.25
RECENT_MOST = 0.35
RECENT_LEAST = 0.1
# The exchange before the question is what "it" and "that one" refer to, so it may take more.
PREVIOUS_MOST = 0.6
FOLD_AHEAD = 0.75


class Auto(Recalling):
    """Everything while it fits; then the first request, a summary, the recent messages and recalled passages."""

    masks = True

    summary_tokens: int = Field(800, ge=50, le=8000, description="The most that the summary may take.")

    def summaries(self) -> tuple[Style, int]:
        return "running", self.summary_tokens

    def select(self, context: Context) -> Selection:
        view, exchanges = context.view, context.exchanges
        if context.complete and tokens(exchanges) <= whole_room(context):
            return Selection(exchanges, recall=self)
        # Old tool results give way before any of the customer's words: first those that the previous
        # prompt masked, which keeps its prefix, then all but the last answer's, then those too.
        masks = [view.previous.mask if view.previous else 0, *(older.last for older in exchanges[-3:-1])]
        if context.complete and not context.cut:
            for mask in masks:
                if _cost(context, exchanges, mask) <= whole_room(context):
                    return Selection(exchanges, mask=mask, recall=self)

        summary, mask = view.adopted, masks[0]
        kept = since(exchanges, context.cut)
        most = 1 - SUMMARY if context.mid_turn else RECENT_MOST
        makeshift = summary is None or (view.previous is not None and view.previous.bridged)
        awaited = makeshift and view.summary is not summary and not context.mid_turn
        if not context.cut or awaited or _cost(context, kept, mask) > context.room * most:
            summary = view.summary
            kept = since(context.unfolded(summary), context.cut)
            mask = max(masks[:2]) if len(masks) > 2 else masks[0]
            if _cost(context, kept, mask) > context.room * RECENT_MOST:
                kept = self._least(context)
            if _cost(context, kept, mask) > context.room * PREVIOUS_MOST:
                mask = max(masks)
        return Selection(
            kept,
            first_request=True,
            summary=summary,
            bridge=True,
            summary_share=SUMMARY,
            mask=mask,
            recall=self,
        )

    def fold(self, context: Context) -> int | None:
        summary = context.view.summary
        unfolded = context.unfolded(summary)
        limit = (context.room * RECENT_MOST if summary else whole_room(context)) * FOLD_AHEAD
        masked = unfolded[-3].last if len(unfolded) > 2 else 0
        if _cost(context, unfolded, masked) <= limit:
            return None
        return fold_before(context, self._least(context))

    def _least(self, context: Context) -> Sequence[Exchange]:
        """The exchanges that a cut leaves."""
        exchanges = context.exchanges
        kept = newest(exchanges, int(context.room * RECENT_LEAST))
        for count in (3, 2):
            last = exchanges[-count:]
            share = PREVIOUS_MOST if count == 2 else RECENT_MOST * 0.6
            if len(kept) < count and last and _cost(context, last, last[-1].first) <= context.room * share:
                return last
        return kept


def _cost(context: Context, exchanges: Sequence[Exchange], mask: int) -> int:
    whole = since(exchanges, mask + 1)
    counter = context.view.rules.counter
    return tokens(whole) + tokens(
        [older.masked(counter) for older in exchanges[: len(exchanges) - len(whole)]]
    )
