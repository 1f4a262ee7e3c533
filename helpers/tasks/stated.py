r"""Finds the last answer that a reply states.

Tasks ask for the answer in `\boxed{}`. An answer that follows "Answer:" or "the answer
is" counts too. Nothing else in a reply is read.
"""

import re

BOX = r"\\(?:boxed|fbox)\s*\{(?!\s*\})"  # an empty box only repeats the instruction
CUE = r"\banswer[*_ ]*(?::|\bis\b[*_ ]*:?)"
OPENING = re.compile(rf"(?P<box>{BOX})|{CUE}", re.IGNORECASE)
SENTENCE_END = re.compile(r"[.!?][*_\"”]*(?=\s|$)|\n")
EXPLANATION = re.compile(r"[,;]? (?:since|because)\b|[,;] (?:as|which)\b")
# Words that make a supposition of what follows.
DOUBT_BEFORE_BOX = re.compile(r"(?:\b(?:not|or|nor|maybe|perhaps)|n't)\W*$")
DOUBT_BEFORE_CUE = re.compile(
    r"\b(?:if|whether|unless|suppose|assume|assuming|maybe|perhaps|might|doubt"
    r"|not|cannot|never|no|wrong|incorrect)\b|n['’]t\b"
)
LOOK_BACK = 200  # characters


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


def _after_cue(text: str, finished: bool) -> str | None:
    """The rest of the sentence, without any reason that it goes on to give."""
    text = text.lstrip("*_ \t\r\n")
    end = SENTENCE_END.search(text)
    if end and end[0].startswith("?"):
        return None
    sentence = text[: end.start()] if end else text
    if reason := EXPLANATION.search(sentence):
        return sentence[: reason.start()]
    # In a reply that was cut off, "3." may be the start of "3.5".
    complete = finished or (end is not None and text[end.start() :] != ".")
    return sentence if complete else None


def stated_answer(reply: str, finished: bool = True) -> str | None:
    """The last stated answer, or None if it is absent, incomplete or only supposed.

    An earlier answer never stands in for a last one that cannot be read, and
    nothing inside a model's thinking counts.
    """
    reply = reply.rpartition("</think>")[2]
    openings = list(OPENING.finditer(reply))
    if "<think>" in reply or not openings:
        return None
    last = openings[-1]
    before = reply[max(0, last.start() - LOOK_BACK) : last.start()].lower()
    same_sentence = SENTENCE_END.split(before)[-1]
    after = reply[last.end() :]
    if last["box"]:
        return None if DOUBT_BEFORE_BOX.search(same_sentence) else _until_closed(after)
    if DOUBT_BEFORE_CUE.search(same_sentence):
        return None
    return _after_cue(after, finished)
