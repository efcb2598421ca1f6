"""A custom strategy: the last few turns, and every earlier one that mentions a keyword."""

from foldlog import Context, Selection, Strategy


class Keywords(Strategy):
    # Fields are the policy's keys: {"strategy": "keywords", "words": ["refund"], "last": 3}
    words: tuple[str, ...] = ("refund", "cancel")
    last: int = 3

    def select(self, context: Context) -> Selection:
        recent = len(context.exchanges) - self.last
        keep = [
            exchange
            for place, exchange in enumerate(context.exchanges)
            if place >= recent or self.mentioned(exchange.text)
        ]
        # foldlog drops the oldest of these if they don't fit, and lists all the rest in `omitted`.
        return Selection(keep, first_request=True, reason="no keyword")

    def mentioned(self, text: str) -> bool:
        return any(word.casefold() in text.casefold() for word in self.words)
