"""Telling which of a passed-in history's messages the log lacks."""

import pytest

import foldlog
from foldlog.adapters.link import Link
from tests.adapters.script import fill, said, says, user


def messages(letters):
    """A capital is the agent's, and a small letter the customer's."""
    return [(says if letter.isupper() else user)(letter) for letter in letters]


def keep(ticket, given):
    Link(ticket).keep(given, lambda message: [message])


@pytest.mark.parametrize(
    ("stored", "given", "added"),
    [
        ("", "aAb", "aAb"),
        ("aA", "a", "a"),
        ("a", "a", "a"),  # With no history and no key, it may be the customer who repeats.
        ("a", "ab", "b"),
        ("aA", "aAa", "a"),
        ("aAb", "aAb", ""),  # A retry.
        ("aAb", "aAbb", "b"),
        ("aA", "aAaAa", "aAa"),  # The second exchange took place elsewhere.
        ("aAbBcC", "cCa", "a"),  # The application keeps a window.
        ("aAbBcC", "aAb", "b"),  # It is behind, or always opens on an example.
        ("aA", "GaAb", "b"),  # Its greeting was never stored.
        ("aA", "bAc", "bAc"),  # One stock answer is no overlap.
        ("aAbcBC", "aAbBcCd", "d"),  # Two runs overlapped.
    ],
)
def test_only_what_the_log_lacks_is_added(ticket, stored, given, added):
    if stored:
        ticket.append(*messages(stored))
    keep(ticket, messages(given))
    assert "".join(said(ticket)) == stored + added


def test_a_history_far_behind_the_log_is_still_recognised(ticket):
    ticket.append(*messages("aA"))
    fill(ticket, 100)
    keep(ticket, messages("aAb"))
    assert said(ticket)[102:] == ["b"]


def test_a_long_history_is_converted_only_at_its_end(ticket):
    fill(ticket, 400)
    converted = []
    Link(ticket).keep([*ticket.messages(), user("b")], lambda one: converted.append(one) or [one])
    assert said(ticket)[400:] == ["b"] and len(converted) < 12


def test_redacted_text_does_not_come_back(ticket):
    history = [user("My code is 47114711."), says("Noted.")]
    ticket.append(*history)
    ticket.redact("47114711")
    keep(ticket, [*history, user("b")])
    assert said(ticket)[2:] == ["b"] and "47114711" not in str(said(ticket))


def test_a_new_question_is_not_mistaken_for_a_redacted_one(ticket):
    ticket.append(*messages("aA"), user("My code is 47114711."))
    ticket.redact("47114711")
    keep(ticket, messages("aAb"))
    assert said(ticket)[3:] == ["b"]


def test_two_runs_that_bring_the_same_history_store_it_once(ticket, database_url):
    ticket.append(*messages("aA"))
    rivals = [messages("aAbBd")]

    def convert(message):
        if message == user("c") and rivals:  # This run has compared, and is about to write.
            keep(other.conversation(ticket.id), rivals.pop())
        return [message]

    with foldlog.connect(database_url) as other:
        Link(ticket).keep(messages("aAbBec"), convert)
    assert "".join(said(ticket)) == "aAbBdec"
