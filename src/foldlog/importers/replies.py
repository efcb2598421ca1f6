"""The part of a mail that its sender has just written.

A line wrongly left out is worse than a line wrongly kept, so every rule asks for firm evidence.
"""

import re

_LONGEST_CUE = 300
_WROTE = re.compile(
    r"\b(?:wrote|schrieb|a écrit|escribió|ha scritto|schreef|escreveu|skrev|napisał|napsal)\b.*:$"
    r"|(?:写道|작성하였습니다|написал\(?а?\)?)\s?[:：]$|<[^<>@\s]+@[^<>@\s]+>\s?[:：]$"
)
_DATED = re.compile(r"\d:\d\d|\d{4}|@")
_OPENS_ATTRIBUTION = re.compile(r"(?:On|Am|Le|El|Il|Op|Em|Den) .*\d")
_DIVIDER = re.compile(
    r"-{2,} ?(?:Original Message|Ursprüngliche Nachricht|Message d'origine|Mensaje original) ?-{2,}$"
    r"|##- .* -##$",
    re.IGNORECASE,
)
_FROM = re.compile(r"\*?(?:From|Von|De|Da|Van|Fra|Från|Od) ?:\*? \S")
_SENT = re.compile(
    r"\*?(?:Sent|Date|Gesendet|Datum|Envoyé|Enviado(?: el)?|Inviato|Verzonden|Sendt|Skickat) ?:"
)
_SUBJECT = re.compile(r"\*?(?:Subject|Betreff|Objet|Asunto|Assunto|Oggetto|Onderwerp|Emne|Ämne) ?:")
_FORWARDED = re.compile(r"-{2,} ?Forwarded message ?-{2,}$|Begin forwarded message:$", re.IGNORECASE)
_RULE = re.compile(r"[_-]{8,}$")
_DEVICE = re.compile(
    r"(?:Sent from my|Sent from (?:Outlook|Mail|Yahoo Mail) for|Get Outlook for|Von meinem|Envoyé de mon"
    r"|Enviado desde mi) (?:iPhone|iPad|iOS|Android|Windows|Samsung|Galaxy|Pixel|mobile|phone)"
    r"(?: [\w()<>:/.]+){0,2}\.?$"
)
_CLOSING = re.compile(
    r"(?:(?:(?:best|kind|kindest|warm|warmest|with) )?regards|best wishes|all the best|best|cheers"
    r"|(?:yours )?(?:sincerely|faithfully|truly)|(?:many )?thanks(?: again| in advance)?|thank you"
    r"|mit freundlichen grüßen|(?:viele|beste|liebe|freundliche) grüße|(?:bien )?cordialement"
    r"|saludos|un saludo|atentamente|cordiali saluti|met vriendelijke groet|atenciosamente)[,.!]?$",
    re.IGNORECASE,
)
_NAME = re.compile(r"[^\W\d_][^\s\d]*(?: [^\s\d]+){0,3}$")
_POSTSCRIPT = re.compile(r"P\.? ?S\b", re.IGNORECASE)
_STILL_TALKING = re.compile(r"\?$|\b(?:I|[Mm]y|[Oo]rder|[Ii]nvoice|[Aa]ccount (?:no|number))\b")


def newest(text: str, *, mail: bool) -> str:
    """`text` without quoted replies and, in a mail, without the signature. Never nothing."""
    if "\n" not in text:
        return text
    lines = text.split("\n")
    cues = [line.strip() if len(line) <= _LONGEST_CUE else line[:_LONGEST_CUE] + "…" for line in lines]
    # What is forwarded is new to the desk, headers and all.
    end = next((index for index, cue in enumerate(cues) if _FORWARDED.match(cue)), len(lines))
    own, whole = _unquoted(cues[:end], mail)
    if mail:
        own = _unsigned(own, cues)
    kept = [lines[index] for index in own] + (lines[end:] if whole else [])
    if len(kept) == len(lines):
        return text
    return re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip() or text


def _unquoted(cues: list[str], mail: bool) -> tuple[list[int], bool]:
    """The lines outside quotes, and whether the sender's own text runs to the end."""
    kept: list[int] = []
    quoting = mail
    for index, cue in enumerate(cues):
        if cue.startswith(">") and quoting:
            continue
        history = _DIVIDER.match(cue) or _opens_headers(cues, index)
        wrapped = bool(kept and _OPENS_ATTRIBUTION.match(cues[index - 1])) and kept[-1] == index - 1
        if cue.endswith((":", "：")) and _WROTE.search(cue) and (wrapped or _DATED.search(cue)):
            following = next((line for line in cues[index + 1 : index + 4] if line), "")
            marked = following.startswith(">")
            # With no `>` after it, only a client's full formula shows that the rest is history.
            if marked or ((wrapped or _OPENS_ATTRIBUTION.match(cue)) and re.search(r"\d:\d\d|@", cue)):
                if wrapped and not _OPENS_ATTRIBUTION.match(cue):
                    kept.pop()
                if marked:
                    quoting = True
                    continue
                history = True
        if history:
            while kept and (not cues[kept[-1]] or _RULE.match(cues[kept[-1]])):
                kept.pop()
            return kept, False
        kept.append(index)
    return kept, True


def _opens_headers(cues: list[str], index: int) -> bool:
    """Outlook's quoted headers. A flight's `From:` and `Date:` have no subject beside them."""
    if not _FROM.match(cues[index]):
        return False
    block = cues[index + 1 : index + 7]
    return any(map(_SENT.match, block)) and any(map(_SUBJECT.match, block))


def _unsigned(own: list[int], cues: list[str]) -> list[int]:
    own = [index for index in own if not _DEVICE.match(cues[index])]
    written = [index for index in own if cues[index]]
    end = next((at for at in range(len(written)) if _POSTSCRIPT.match(cues[written[at]])), len(written))
    for at in range(max(1, end - 16), end):
        cue, after = cues[written[at]], [cues[index] for index in written[at + 1 : end]]
        if (cue == "--" and not any(line.endswith("?") for line in after)) or (
            _CLOSING.match(cue) and _is_card(after)
        ):
            resumes = written[end] if end < len(written) else len(cues)
            return [index for index in own if not written[at] <= index < resumes]
    return own


def _is_card(lines: list[str]) -> bool:
    """A name, then a title, an address or the like."""
    lines = lines[: lines.index("--")] if "--" in lines else lines
    if not lines or not _NAME.match(lines[0]) or len(lines) > 8:
        return False
    return all(len(line) <= 80 and not _STILL_TALKING.search(line) for line in lines)
