"""Messages on their way out: as a prompt for a provider, or as a history in another format."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from foldlog.store.formats import anthropic, chat, responses
from foldlog.store.formats.crossing import adapt
from foldlog.store.formats.fields import check_format
from foldlog.store.formats.reading import formats_of, parse
from foldlog.store.messages import Format, Json, Message, Opaque

CLOSING_TURN = "Continue."
_WRITERS = {"openai": chat.write, "responses": responses.write, "anthropic": anthropic.write}


def render(messages: Sequence[Message], format: Format) -> list[Json]:
    """A prompt whose shape is already repaired, as fresh dicts. Anthropic's lacks the system text."""
    if format in ("openai", "responses"):
        plain = [{"role": message.role, "content": message.plain} for message in messages if message.plain]
        if len(plain) == len(messages):
            return plain
    if format == "openai":
        return chat.write(adapt(messages, format))
    if format == "responses":
        return responses.write(_paired(adapt(messages, format), responses.pairing))
    check_format(format)
    turns: list[Json] = render_anthropic(messages)["messages"]
    return turns


def render_anthropic(messages: Sequence[Message], stable: int | None = None) -> Json:
    """The `system` and `messages` of a request, marked for the cache.

    The marks follow the system text, `messages[:stable]` and the last message.
    """
    written = anthropic.write(_paired(adapt(messages, "anthropic"), anthropic.pairing))
    ends = [len(written)]
    if stable is not None:
        ends.append(len(written) - len(adapt(messages[stable:], "anthropic")))
    for end in ends:
        _mark(written, end)
    # The API refuses a null system text, and takes an empty list as none.
    system: list[Json] = []
    if written and written[0]["role"] == "system":
        _mark(written, 1)
        system = written.pop(0)["content"]
    turns = _merged(written)
    if not turns or turns[-1]["role"] != "user":
        turns.append({"role": "user", "content": [{"type": "text", "text": CLOSING_TURN}]})
    return {"system": system, "messages": turns}


def _mark(written: list[Json], end: int) -> None:
    for index in range(end - 1, -1, -1):
        if content := written[index]["content"]:
            content[-1]["cache_control"] = {"type": "ephemeral"}
            return


def _merged(written: list[Json]) -> list[Json]:
    turns: list[Json] = []
    role = None
    for turn in written:
        if turn["role"] == role:
            # Thinking was signed over a prompt in which these two turns stood apart.
            turns[-1]["content"] += [b for b in turn["content"] if b["type"] not in anthropic.THINKING]
        elif turn["content"]:
            turns.append(turn)
            role = turn["role"]
    return turns


def _paired(messages: list[Message], pairing: Callable[[Json], tuple[str, bool] | None]) -> list[Message]:
    """Drop either half of a built-in tool's round if the other is missing, as providers refuse it alone."""
    calls: dict[str, tuple[int, int]] = {}
    alone: set[tuple[int, int]] = set()
    for index, message in enumerate(messages):
        for place, part in enumerate(message.parts if message.plain is None else ()):
            if isinstance(part, Opaque) and (half := pairing(part.native.data)):
                key, answers = half
                if answers and key in calls:
                    alone.remove(calls.pop(key))
                    continue
                alone.add((index, place))
                if not answers:
                    calls[key] = index, place
    for index in sorted({index for index, _ in alone}, reverse=True):
        message = messages[index]
        parts = tuple(part for place, part in enumerate(message.parts) if (index, place) not in alone)
        messages[index : index + 1] = [Message(message.role, parts)] if parts else []
    return messages


def convert(items: Iterable[Json], format: Format) -> Iterator[Json]:
    """Stored messages in `format`: as given where they are already in it, else translated, never repaired.

    Translation is not one to one, since formats differ on whether parallel calls are one message or many.
    """
    check_format(format)
    return _convert(items, format)


def _convert(items: Iterable[Json], format: Format) -> Iterator[Json]:
    held: list[Message] = []  # One tool round, or one reply's items.
    for item in items:
        formats = formats_of(item)
        message = None if format in formats else parse(item)
        if held and message and message.role == held[-1].role == "assistant" and "role" not in item:
            held[-1] = Message("assistant", held[-1].parts + message.parts)
            continue
        if held and not (message and message.role == "tool"):
            yield from _translate(held, format)
            held = []
        if message is None:
            yield item
        else:
            held.append(message)
    yield from _translate(held, format)


def _translate(messages: list[Message], format: Format) -> list[Json]:
    written = _WRITERS[format](adapt(messages, format))
    return _merged(written) if format == "anthropic" else written
