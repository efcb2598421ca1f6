"""Turns of phrase that mark a clause as worth keeping. English in depth, other languages in outline."""

import re

_AM = r"(?:i['’]?m|i am|we['’]re|we are)"
_WILL = r"(?:['’]ll| will| shall|(?: am| are|['’]m|['’]re) going to)"
_DONE = (
    "refunded|cancell?ed|booked|updated|changed|issued|credited|applied|escalated|shipped|sent|processed|waived"
    "|scheduled|reset|replaced|upgraded|downgraded|approved|declined|denied|confirmed|resolved|restored|added"
    "|removed|modified|submitted|exchanged|placed|suspended|reserved|made|opened|closed|extended|notified|charged"
)

_PHRASES = {
    "correction": r"actually|correction|i meant?|(?:my|a) (?:mistake|typo)|scratch that|i misspoke"
    r"|i was wrong"
    r"|instead of|no longer|sorry,? (?:it|that|the|my)|(?:has|have|['’]ve) (?:changed|moved)|should (?:be"
    r"|have been)"
    r"|(?:my|our|the) (?:new|correct|right) \w+|make that|(?<=, )not|korrektur|eigentlich|sondern|en fait"
    r"|en realidad|corrección|na verdade|на самом деле",
    "promise": rf"(?:i|we|they|someone|team|technician|engineer|manager){_WILL}"
    r"(?! (?:need|check|look|help|guide|assist|advise|proceed|walk|be (?:happy|glad|here)|just need|now"
    r"|first|do (?:my|our) best))"
    r"|you(?:['’]ll| will| should) (?:receive|get|see|hear|have|be|not)|(?:will"
    r"|won['’]t) (?:not )?(?:be \w+ed|be sent|arrive)"
    r"|promised?|guaranteed?|wir werden|ich werde|nous allons|je vais|vamos a|le enviaremos",
    "outcome": rf"(?:been|was|were|is now|are now|i['’]ve|i have|we['’]ve|we have)(?: now| successfully"
    rf"| also| just)? (?:{_DONE})"
    r"|(?:was|is) successful|cannot|can['’]t be|unable to|not (?:eligible|possible|allowed)|caused by"
    r"|the cause",
    "personal": r"(?:my|our) (?:[\w'’-]{1,20} ){1,4}(?:is|are|was|ends|expires|renews)|call me|name['’]s"
    r"|goes by"
    rf"|{_AM} (?:an?|the|on|from|in|based|using|running|allergic|called|vegan|vegetarian|deaf|blind|only)"
    r"|(?:i|we) (?:really |only |also |usually |much )?(?:live|work|prefer|like|love|hate|own|use|run|speak"
    r"|pay|paid"
    r"|bought|ordered|signed up|moved|have (?:an?|two|three|\d+)|can['’]?t|cannot|don['’]t (?:want|like|eat"
    r"|have|use))"
    r"|(?:i|we)(?:['’]d| would) (?:rather|prefer)|(?:is|are) (?:called|named)|prefer(?:s|red|ence)|allerg\w+"
    rf"|(?:{_AM}|this is) (?-i:[A-Z][a-z]+)"
    r"|ich hei(?:ß|ss)e|ich wohne|meine? \w+ (?:ist|lautet)|je m['’]appelle|j['’]habite|(?:mon|ma) \w+ est"
    r"|me llamo|vivo en|mi \w+ es|prefiero|meu \w+ é|mi chiamo|меня зовут",
    "rule": r"remember|note that|please note|keep in mind|important|for the record|make sure|deadline|urgent"
    r"|never|always|must|shall|only|do not|please don['’]t|no later than|at the latest|wichtig|importante",
    "request": r"(?:i|we)(?: just| also| really| still)?(?: need| want|['’]d like| would like)|(?:can"
    r"|could) you"
    rf"|{_AM} (?:looking|trying)|please|charged|refund|broken|not working|doesn['’]t work|fails?|failed|still"
    r"|already tried|ich möchte|bitte|je voudrais|quiero|necesito|por favor",
    "when": r"(?:mon|tues|wednes|thurs|fri|satur|sun)day|tomorrow|next (?:week|month)|end of the (?:day"
    r"|week|month)"
    r"|(?:within|than|in) (?:an?|one|two|three|five|\d+)(?: business| working)? (?:hour|day|week|month)s?"
    r"|(?:in|since|until|last|next|of) (?:january|february|march|april|may|june|july|august|september|october"
    r"|november|december)",
    "courtesy": r"thanks?|(?:that|it)(?:['’]s| is| sounds| works) (?:all|it|good|fine|great|right|correct)"
    r"|no worries"
    r"|take care|hi|hello|hey|welcome|you['’]re welcome|have a (?:great|good|nice|wonderful|safe)"
    r"|anything else"
    r"|let me know|feel free|happy to help|how (?:can|may) i|i understand|apologi[sz]e|appreciate|goodbye|bye"
    r"|regards|one moment|no problem|danke|merci|gracias",
}
_UNSPACED = {
    "correction": "其实|更正|不对|说错|訂正|ではなく",
    "promise": "我们会|我们将|いたします",
    "personal": "我叫|我是|我的|我住|私の|と申します",
    "request": "我想|我要|请|ください",
}

CUES = re.compile(
    r"\b(?=\w)(?:" + "|".join(f"(?P<{name}>{phrases})" for name, phrases in _PHRASES.items()) + r")\b",
    re.IGNORECASE,
)
_UNSPACED_CUES = re.compile("|".join(f"(?P<{name}>{phrases})" for name, phrases in _UNSPACED.items()))


def cues(text: str) -> set[str]:
    found = {str(match.lastgroup) for match in CUES.finditer(text)}
    if not text.isascii():
        found.update(str(match.lastgroup) for match in _UNSPACED_CUES.finditer(text))
    return found
