"""Sentences for generated support tickets."""

import random

from foldlog.projections.tokens import count_text

PARTS = {
    "thing": "the picking list|the stock report|the label printer|the supplier feed|the returns screen|"
    "the nightly import|the bin map|the packing queue|the handheld app|the price table|the carrier link|"
    "the cycle count|the goods-in form|the reorder rule|the dashboard|the batch history",
    "fault": "freezes halfway|shows stale quantities|sorts in a strange order|drops the last row|"
    "takes ages to open|logs people out|duplicates a line|ignores the filter|comes up empty|rounds weights down",
    "when": "after lunch|when two people use it|on the older tablets|first thing in the morning|"
    "during a big delivery|once the shift changes|whenever the network is busy|right after a sync",
    "who": "the supervisor|one of the packers|our IT contractor|the day shift|a driver|the new starter",
    "fix": "clear the saved view|rebuild the index|turn off compact mode|map the columns again|"
    "reset the device profile|narrow the date range|reconnect the feed|raise the page size",
    "cause": "a cached layout|a unit mismatch|an expired session|a slow lookup|a leftover trial setting|"
    "an overlapping rule|a blank column|the way archived items are counted",
    "place": "the settings page|the admin menu|the device panel|the import wizard|the locations tab",
}
CUSTOMER = [
    "I noticed that {thing} {fault} {when}.",
    "According to {who}, {thing} {fault}, mostly {when}.",
    "We tried to {fix}, and {thing} still {fault}.",
    "Could it be {cause} that affects {thing}?",
    "It is not urgent, but {who} keeps asking why {thing} {fault}.",
    "Oddly enough {thing} behaves {when}, though {who} disagrees.",
    "I had a look in {place} and saw nothing about {thing}.",
    "Is there a way to {fix} without disturbing {who}?",
]
AGENT = [
    "When {thing} {fault}, the usual reason is {cause}.",
    "Open {place} and {fix}, then look at {thing} again.",
    "If it only happens {when}, that points to {cause} rather than to {thing} itself.",
    "It may help to have {who} {fix} first.",
    "Nothing is lost if you {fix}, since {thing} reads from the same records.",
    "Other sites have seen {cause} do this {when}.",
    "Should {thing} misbehave afterwards, {place} has a log that shows {cause}.",
    "There is no need to {fix} more than once.",
]
ASIDES = [
    "That was on version 4.{d}, for what it is worth.",
    "It affected about {m} rows.",
    "The trace shows request req_{n} taking {m} ms.",
    "It cleared up after {d} minutes.",
]


def values(dice: random.Random) -> dict[str, int]:
    return {"n": dice.randrange(10_000, 99_999), "m": dice.randrange(100, 999), "d": dice.randrange(2, 28)}


def sentences(dice: random.Random, patterns: list[str], tokens: int) -> list[str]:
    said: list[str] = []
    while tokens > 0:
        words = {name: dice.choice(options.split("|")) for name, options in PARTS.items()}
        said.append(dice.choice(ASIDES if dice.random() < 0.02 else patterns).format(**words, **values(dice)))
        tokens -= count_text(said[-1])
    return said
