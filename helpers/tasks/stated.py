r"""Finds the last answer that a reply states.

Tasks ask for the answer in `\boxed{}`. An answer that follows "Answer:" or "the answer
is" counts too. Nothing else in a reply is read.
"""

import re
from dataclasses import dataclass

BOX = r"\\(?:boxed|fbox)\s*\{(?!\s*\})"  # an empty box only repeats the instruction
CUE = r"\banswer[*_ ]*(?::|\bis\b[*_ ]*:?)"
OPENING = re.compile(rf"(?P<box>{BOX})|{CUE}", re.IGNORECASE)
SENTENCE_END = re.compile(r"[.!?][*_\"”]*(?=\s|$)|\n")
DISPLAY = re.compile(r"\$\$(.*?)\$\$|\\\[(.*?)\\\]", re.DOTALL)
EXPLANATION = re.compile(r"[,;]? (?:since|because)\b|[,;] (?:as|which)\b")
# "This answer is correct" comments on an earlier answer, and states none.
REMARK = re.compile(
    r"\s*(?:(?:indeed|also|therefore|thus|already|fully) )?(?:correct|right|consistent"
    r"|valid|reasonable|plausible|unique|exact|verified|confirmed|supported|based"
    r"|obtained|derived|simplified|in (?:simplest|lowest))\b",
    re.IGNORECASE,
)
# Words that make a supposition of what follows.
DOUBT_BEFORE_BOX = re.compile(
    r"(?:\b(?:not|or|nor|maybe|perhaps|than|least|most)|n['’]t)"
    r"(?: be)?\W*(?:\w ?=\W*)?$"
)
DOUBT_BEFORE_CUE = re.compile(
    r"\b(?:if|whether|unless|suppose|assume|assuming|maybe|perhaps|might|doubt"
    r"|not|cannot|never|no|wrong|incorrect)\b|n['’]t\b"
)
# A box beside one of these is taken back, or is only a part of the answer.
PART_BEFORE_BOX = re.compile(r"(?:[-\d/^]|\\(?:d?frac|sqrt)\{|\}\{|\\pm ?)$")
PART_AFTER_BOX = re.compile(
    r"\s*(?:[\^/+]|\\(?:sqrt|pi|times|cdot)\b)|(?:[ $*,]|\\[)\]])*"
    r"(?:\?|(?:or|(?:is|was) (?:wrong|incorrect|not)|thousand|[mb]illion)\b)"
)
# Between two boxes, these words say that the second replaces the first.
SUPERSEDES = re.compile(
    r"\b(?:so|thus|therefore|hence|but|actually|instead|wait|rather|total|final|answer"
    r"|gives|giving|which|i\.e)\b|=\W*$(?<!\b\w =\s)(?<!\b\w=)",
    re.IGNORECASE,
)
LOOK_BACK = 200  # characters
MOST_OPENINGS = 50  # of the last ones, which keeps a looping reply quick to read
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


@dataclass(frozen=True)
class Opening:
    """A box or a cue. `content` is None for a cue, and for a box that never closes."""

    start: int
    end: int
    is_box: bool
    content: str | None = None


def last_box(text: str) -> str | None:
    """What the last box of a text holds. None if it has none, or never closes."""
    openings = list(re.finditer(BOX, text))
    return _until_closed(text[openings[-1].end() :]) if openings else None


def _until_closed(text: str) -> str | None:
    depth = 1
    for brace in re.finditer(r"\\.|[{}]", text):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return text[: brace.start()]
    return None


def _openings(reply: str) -> list[Opening]:
    """The boxes, and the cues that are neither inside a box nor a remark on one."""
    openings: list[Opening] = []
    for found in list(OPENING.finditer(reply))[-MOST_OPENINGS:]:
        if openings and found.start() < openings[-1].end:
            continue
        if found["box"]:
            content = _until_closed(reply[found.end() :])
            end = found.end() if content is None else found.end() + len(content) + 1
            openings.append(Opening(found.start(), end, True, content))
        elif not (openings and REMARK.match(reply, found.end())):
            openings.append(Opening(found.start(), found.end(), False))
    return openings


def _after_cue(text: str, finished: bool) -> str | None:
    """The rest of the sentence, without any reason that it goes on to give."""
    text = text.lstrip("*_ \t\r\n")
    if display := DISPLAY.match(text):
        text = " ".join(display[0].split()) + text[display.end() :]
    end = SENTENCE_END.search(text)
    if end and end[0].startswith("?"):
        return None
    sentence = text[: end.start()] if end else text
    if reason := EXPLANATION.search(sentence):
        return sentence[: reason.start()]
    # In a reply that was cut off, "3." may be the start of "3.5".
    complete = finished or (end is not None and text[end.start() :] != ".")
    return sentence if complete else None


def _are_listed(between: str) -> bool:
    """Whether the text between two boxes makes them parts of one answer."""
    has_words = re.search(r"(?<![\\a-z])[a-z]{2}", between.replace("and", ""), re.I)
    one_sentence = not SENTENCE_END.search(between)
    return not has_words or (one_sentence and not SUPERSEDES.search(between))


def _boxed(reply: str, openings: list[Opening]) -> str | None:
    """The last box, after any that are listed with it."""
    *earlier, box = openings
    if box.content is None or PART_AFTER_BOX.match(reply, box.end):
        return None
    parts = [box.content]
    for other in reversed(earlier):
        if other.content is None or not _are_listed(reply[other.end : box.start]):
            break
        parts.insert(0, other.content)
        box = other
    return ", ".join(dict.fromkeys(parts))


def stated_answer(reply: str, finished: bool = True) -> str | None:
    """The last stated answer, or None if it is absent, incomplete or only supposed.

    An earlier answer never stands in for a last one that cannot be read, and
    nothing inside a model's thinking counts.
    """
    reply = reply.rpartition("</think>")[2].translate(FULL_WIDTH).replace("。", ". ")
    openings = _openings(reply)
    if "<think>" in reply or not openings:
        return None
    last = openings[-1]
    before = reply[max(0, last.start - LOOK_BACK) : last.start].lower()
    same_sentence = SENTENCE_END.split(before)[-1]
    if not last.is_box:
        is_supposed = DOUBT_BEFORE_CUE.search(same_sentence)
        return None if is_supposed else _after_cue(reply[last.end :], finished)
    if DOUBT_BEFORE_BOX.search(same_sentence) or PART_BEFORE_BOX.search(before):
        return None
    return _boxed(reply, openings)
