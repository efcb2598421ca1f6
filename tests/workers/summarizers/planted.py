"""Long tickets with facts planted in filler, for measuring what a summary keeps."""

import random

from foldlog.projections.tokens import count_text
from foldlog.store.messages import say

# (role, sentence, what must survive)
ASSORTED = [
    ("user", "We're on the annual Team plan and were billed twice.", "annual Team plan"),
    ("user", "The order in question is ORD-48213.", "ORD-48213"),
    ("user", "Account 7730019 is the one that got charged.", "7730019"),
    ("user", "The second charge came to $1,284.50.", "$1,284.50"),
    ("user", "It hit our card on 14 March 2026.", "14 March 2026"),
    ("user", "Send the paperwork to 27 Alder Road, Leeds.", "27 Alder Road"),
    ("user", "You can reach accounts at payables@kestrel.example.", "payables@kestrel.example"),
    ("user", "My mobile is +44 7700 900461.", "+44 7700 900461"),
    ("assistant", "I will refund the duplicate by Friday.", "by Friday"),
    ("user", "My name is Oyelaran, by the way.", "Oyelaran"),
    ("user", "I prefer written replies over calls.", "written replies"),
    ("user", "The Visa ending in 4417 has expired since.", "4417"),
    ("assistant", "Your case has been escalated under reference ESC-20931.", "ESC-20931"),
    ("user", "Our router's serial is SN9X4K77Q.", "SN9X4K77Q"),
    ("user", "I'm allergic to latex, so no rubber seals.", "latex"),
    ("user", "The parcel's tracking code reads 1Z999AA10123456784.", "1Z999AA10123456784"),
    ("assistant", "We'll waive the €35 courier fee.", "€35"),
    ("user", "Renewal falls on 2026-11-02.", "2026-11-02"),
    ("user", "Never leave anything with the neighbours.", "neighbours"),
    ("user", "Sorry, the voucher was SPRING24, not SPRING23.", "SPRING24"),
]
TOPICS = "locker gate badge meter permit router lease parcel kiosk trailer".split()  # noqa: SIM905
ONE_TEMPLATE = [
    ("user", f"For the record, reference {n} is {code}.", code)
    for n in range(20)
    for code in [f"KX-{4000 + 137 * n}"]
]
WORDY = [
    ("user", f"While I think of it and before we go any further with the rest of this, the {topic} {what} "
     f"that they gave us at the counter was {code} and it would be good if somebody wrote that down.", code)
    for n, topic in enumerate(TOPICS)
    for what, code in [("code", f"Q{n}7-{n + 31}ZP"), ("deposit", f"${310 + 17 * n}.25")]
]  # fmt: skip
FACTS = {"assorted": ASSORTED, "one template": ONE_TEMPLATE, "wordy": WORDY}

WORDS = (  # noqa: SIM905
    "the a of and to with we it is was screen again report export settings page slow morning dashboard tried "
    "browser cache team order account number plan invoice payment update window button loading sync my our"
).split()
BOILERPLATE = [
    "Thanks for your patience while we look into this.",
    "Our office hours are 9 am to 5 pm, and calls to 0800 555 0199 are free.",
    "I still see the same thing when I open the dashboard.",
    "This message is confidential under policy LEG-2019 and must not be forwarded.",
    "I will keep you posted.",
    "My browser is still slow.",
    "Plans start at $9 a month.",
]


def repeated(rng):
    return rng.choice(BOILERPLATE)


def numbered(rng):
    n = rng.randrange
    return rng.choice(
        [
            f"Job sync-{n(10**5)} finished in {n(900)} ms on node-{n(40)}.",
            f"Line {n(500)} of the export shows ${n(900)}.{n(10, 99)} on 2025-0{n(1, 9)}-1{n(9)}.",
            f"I tried again at {n(1, 12)}:{n(10, 59)} pm and got error {n(400, 600)}.",
            f"Request {n(16**8):08x} was retried {n(9)} times.",
            f"We checked batch {n(10**6)} and my total is still ${n(99)}.",
        ]
    )


def salad(rng):
    words = [rng.choice(WORDS) if rng.random() > 0.06 else str(rng.randrange(2000)) for _ in range(14)]
    return " ".join(words).capitalize() + "."


def unpunctuated(rng):
    return salad(rng).lower().rstrip(".")


def combinatorial(rng):
    who = rng.choice(["I", "We", "My colleague", "The night shift", "Our admin", "Somebody in finance"])
    did = rng.choice(["opened", "reloaded", "exported", "printed", "renamed", "compared", "archived"])
    what = rng.choice(["the report", "a draft", "the usage page", "that chart", "the audit tab", "a filter"])
    detail = rng.choice(
        [
            f"{rng.randrange(99)} times",
            f"on May {rng.randrange(1, 29)}",
            f"as item {rng.randrange(10**5)}",
            "today",
        ]
    )
    return f"{who} {did} {what} {detail} {rng.choice(['and it froze', 'without luck', 'as asked', 'twice'])}."


def mixed(rng):
    return rng.choice([repeated, numbered, salad, combinatorial])(rng)


FILLERS = {
    filler.__name__: filler for filler in (repeated, numbered, salad, unpunctuated, combinatorial, mixed)
}


def ticket(facts, filler, turns=100, tokens=134_000, seed=1):
    """(seq, message) pairs. A fact is planted at a random place in every few turns, the first in turn 1."""
    rng = random.Random(seed)
    planted = {(n * turns // len(facts), fact[0]): fact[1] for n, fact in enumerate(facts)}
    each = round(tokens / (2 * turns) / (count_text(" ".join(filler(rng) for _ in range(200))) / 200))
    messages = []
    for turn in range(turns):
        for role in ("user", "assistant"):
            sentences = [filler(rng) for _ in range(each)]
            if (turn, role) in planted:
                sentences.insert(rng.randrange(each) if turn else 0, planted[turn, role])
            messages.append((len(messages) + 1, say(role, " ".join(sentences))))
    return messages
