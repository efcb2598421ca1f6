"""Turns of phrase that mark a clause as worth keeping. English in depth, other languages in outline."""

import re

_AM = r"(?:i['’]?m|i am|we['’]re|we are)"
_WILL = r"(?:['’]ll| will| shall|(?: am| are|['’]m|['’]re) going to)"
_DONE = (
    "refunded|cancell?ed|booked|updated|changed|issued|credited|applied|escalated|shipped|sent|processed"
    "|waived|scheduled|reset|replaced|upgraded|downgraded|approved|declined|denied|confirmed|resolved"
    "|restored|added|removed|modified|submitted|exchanged|placed|suspended|reserved|made|opened|closed"
    "|extended|notified|charged"
)
_JUST_TALK = "need|check|look|help|guide|assist|advise|proceed|walk|be (?:happy|glad|here)|just|now|first"

# The first that matches at a place wins. Spaces count, and line breaks don't.
_PHRASES = {
    "correction": r"""
        actually|correction|i meant?|(?:my|a) (?:mistake|typo)|scratch that|i misspoke|i was wrong
        |instead of|no longer|sorry,? (?:it|that|the|my)|(?:has|have|ve) (?:changed|moved)|make that
        |should (?:be|have been|read)|(?:my|our|the) (?:new|correct|right) \w+|(?<=, )not
        |korrektur|eigentlich|sondern|en fait|en realidad|corrección|na verdade|на самом деле""",
    "promise": rf"""
        (?:i|we|they|someone|team|technician|engineer|manager){_WILL}(?! (?:{_JUST_TALK}))
        |you(?:['’]ll| will| should) (?:receive|get|see|hear|have|be|not)|promised?|guaranteed?
        |(?:will|won['’]t) (?:not )?(?:be \w+ed|be sent|arrive)
        |wir werden|ich werde|nous allons|je vais|vamos a|le enviaremos""",
    "outcome": rf"""
        (?:been|was|were|is now|are now|(?:i|we)(?:['’]ve| have))(?: \w+ly| now| also| just)? (?:{_DONE})
        |(?:was|is) successful|cannot|can['’]t be|unable to|not (?:eligible|possible|allowed)
        |caused by|the cause""",
    "personal": rf"""
        (?:my|our) (?:[\w'’-]{{1,20}} ){{1,4}}(?:is|are|was|ends|expires|renews)|call me|name['’]s|goes by
        |{_AM} (?:an?|the|on|from|in|based|using|running|allergic|called|vegan|vegetarian|deaf|blind|only)
        |(?:is|are) (?:called|named)|prefer(?:s|red|ence)|allerg\w+
        |(?:i|we) (?:really |only |also |usually |much )?(?:live|work|prefer|like|love|hate|own|use|run
        |speak|pay|paid|bought|ordered|signed up|moved|have (?:an?|two|three|\d+)|can['’]?t|cannot
        |don['’]t (?:want|like|eat|have|use))|(?:i|we)(?:['’]d| would) (?:rather|prefer)
        |ich hei(?:ß|ss)e|ich wohne|meine? \w+ (?:ist|lautet)|je m['’]appelle|j['’]habite|(?:mon|ma) \w+ est
        |me llamo|vivo en|mi \w+ es|prefiero|meu \w+ é|mi chiamo|меня зовут""",
    "rule": r"""
        remember|note that|please note|keep in mind|important|for the record|make sure|deadline|urgent
        |never|always|must|shall|only(?= (?:by|on|if|after|before|use|contact|call|email))|do not
        |please don['’]t|no later than|at the latest|wichtig|importante""",
    "request": rf"""
        (?:i|we)(?: just| also| really| still)?(?: need| want|['’]d like| would like)|(?:can|could) you
        |{_AM} (?:looking|trying)|please|charged|refund|broken|not working|doesn['’]t work|fails?|failed
        |still|already tried|ich möchte|bitte|je voudrais|quiero|necesito|por favor""",
    "when": r"""
        (?:mon|tues|wednes|thurs|fri|satur|sun)day|tomorrow|next (?:week|month)|end of the (?:day|week|month)
        |(?:within|than|in) (?:an?|one|two|three|five|\d+)(?: business| working)? (?:hour|day|week|month)s?
        |(?:in|since|until|last|next|of) (?:january|february|march|april|may|june|july|august|september
        |october|november|december)""",
    "courtesy": r"""
        thanks?|(?:that|it)(?:['’]s| is| sounds| works) (?:all|it|good|fine|great|right|correct)|no worries
        |take care|hi|hello|hey|welcome|have a (?:great|good|nice|wonderful|safe)|anything else|of course
        |let me know|feel free|happy to help|how (?:can|may) i|i understand|apologi[sz]e|appreciate
        |goodbye|bye|regards|one moment|no problem|danke|merci|gracias""",
}
_UNSPACED = {
    "correction": "其实|更正|不对|说错|訂正|ではなく",
    "promise": "我们会|我们将|いたします",
    "personal": "我叫|我是|我的|我住|私の|と申します",
    "request": "我想|我要|请|ください",
}


def _any_of(phrases: dict[str, str]) -> str:
    return re.sub(r"\n +", "", "|".join(f"(?P<{name}>{pattern})" for name, pattern in phrases.items()))


CUES = re.compile(rf"\b(?=\w)(?:{_any_of(_PHRASES)})\b")
"""For text in lower case, which is several times faster than ignoring case."""
# A thing and its value: "the provider is Okta", "time zone: Lisbon".
_DETAIL = re.compile(
    r"(?:\b(?:[Tt]he|[Hh]is|[Hh]er|[Tt]heir)(?: \w+){1,3} (?:is|are|was)|\b(?:named|called)|\w:)"
    r"(?: [^\s,]+){1,3}(?<![?:])$"
)
_INTRODUCTION = re.compile(r"\b(?:I['’]m|I am|[Tt]his is) [A-Z][a-z]")
_UNSPACED_CUES = re.compile(_any_of(_UNSPACED))


def cues(text: str) -> dict[str, str]:
    """Each kind of cue in `text`, with the words that gave it."""
    found = [*CUES.finditer(text.lower()), *([] if text.isascii() else _UNSPACED_CUES.finditer(text))]
    said = {str(match.lastgroup): match[0] for match in found}
    if _INTRODUCTION.search(text):
        said["personal"] = "name"
    if _DETAIL.search(text, max(0, len(text) - 60)):
        said["detail"] = "is"
    return said
