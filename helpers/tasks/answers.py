"""Compares a stated answer with the right one.

Never crediting a wrong reply matters more here than reading a loose one.
"""

import re

from helpers.tasks.mathematics import number, same_value
from helpers.tasks.stated import stated_answer
from helpers.tasks.units import TEXT, split_unit

LABELS = {
    "true": "true",
    "false": "false",
    "unknown": "unknown",
    "uncertain": "unknown",
    "yes": "yes",
    "no": "no",
}
# A label may be followed by punctuation or a clause, but "no idea" is no label.
LABEL = re.compile(
    rf"({'|'.join(LABELS)})(?=$|\s*[,.;:!(–—]|\s+(?:-|as|it|he|she|they|there)\s)"
)
CONDITION = re.compile(r"\b(?:or|if|unless|maybe|perhaps)\b")
STYLE = re.compile(
    r"\\(?:text(?:bf|it|rm|tt|sf|sc|normal)?|math(?:rm|bf|it|tt|sf)|mbox|emph|bm"
    r"|boldsymbol|underline|boxed)\s*\{([^{}]*)\}"
)
PREAMBLE = re.compile(
    r"^(?:(?:the|this|that) )?(?:(?:final |correct )?answer|statement|claim|conclusion)"
    r"(?: is\b ?:?| ?:)[*_ ]*",
    re.IGNORECASE,
)
# Each pattern is replaced in turn, to leave one way of writing each thing.
SPELLINGS = {
    r"\^\s*\{?\\circ\}?|\\degree\b": "°",
    r"\\!|(?<!\\)\\[()\[\]]|\\(?:left|right|displaystyle)(?![a-z])": "",
    r"(?<!\\)\\[,;: ]|~|\\q?quad\b": " ",
    r"\\(?:mathbf|boldsymbol|bm|boxed)\s*\{(.*)\}$": r"\1",
    r"\\([$%])": r"\1",
    r"\{,\}": ",",
    "−": "-",
    "×": r"\\times ",
    "π": r"\\pi ",
    "²": "^2",
    "³": "^3",
    r"√(\d+)": r"\\sqrt{\1}",
    r"\s+": " ",
}
MAX_CHARACTERS = 1000  # of an answer


def _tidied(text: str) -> str:
    r"""The text with one spelling of each thing, and any style written as `\text{}`."""
    # Inner styles go first. The marks stand for braces, so that outer ones match next.
    while STYLE.search(text):
        text = STYLE.sub(lambda style: f"⟦{re.sub('[⟦⟧]', '', style[1])}⟧", text)
    text = text.replace("⟦", r"\text{").replace("⟧", "}")
    for pattern, replacement in SPELLINGS.items():
        text = re.sub(pattern, replacement, text)
    text = text.strip('*_`"“” ').rstrip(".*_ ")
    return re.sub(r"^\$+(.*?)\$+$", r"\1", text).strip().rstrip(". ")


def _plain(text: str) -> str:
    """The words of a tidied answer, with no style and no "the answer is"."""
    words = " ".join(re.sub(TEXT, r" \1 ", text).split())
    return PREAMBLE.sub("", words).strip("*_`\"'“” ").rstrip(".*_ ")


def _value_and_unit(text: str) -> tuple[str, str]:
    value, unit = split_unit(text)
    value, inner_unit = split_unit(_plain(value))  # all of it may be inside \text{}
    value = re.sub(r"^\((\d+)\)$", r"\1", value)  # as contests write (046)
    return value, f"{inner_unit} {unit}".strip()


def _same_label(said: str, right: str) -> bool | None:
    said = re.sub(r"[*_]", "", said)
    label = LABEL.match(said)
    mentioned = {LABELS[word] for word in re.findall(r"\w+", said) if word in LABELS}
    if not label or len(mentioned) > 1 or CONDITION.search(said):
        return None
    stated = LABELS[label[1]]
    if stated != "unknown" and (stated in ("yes", "no")) != (right in ("yes", "no")):
        return None  # "Yes" does not say whether a claim is true or is false
    return stated == LABELS[right]


def _has_words(text: str) -> bool:
    without_commands = re.sub(r"\\(?:begin|end)\{\w+\}|\\[a-zA-Z]+", " ", text)
    return bool(re.search(r"[^\W\d_]{3}|\bor\b", without_commands))


def _same_quantity(said: tuple[str, str], right: tuple[str, str]) -> bool | None:
    """A unit may be left out, and a share may be written as a percentage."""
    (value, unit), (right_value, right_unit) = said, right
    value = re.sub(r",? and ", ", ", value)
    if unit and right_unit and unit != right_unit:
        return None
    if _has_words(value):
        return None
    same = same_value(value, right_value)
    if {unit, right_unit} != {"percent", ""}:
        return same
    percent, bare = (value, right_value) if unit else (right_value, value)
    if (share := number(bare)) is not None and abs(share) >= 1:
        return same
    # "0.5%" and 0.5 may be the same percentage, or may differ a hundredfold.
    if same and share:
        return None
    return same or same_value(rf"\frac{{{percent}}}{{100}}", bare)


def _same_phrase(said: str, right: str) -> bool | None:
    """Equal but for an article. A phrase that only contains the other is unread."""
    wrapping = r"(?i)^(?:the|an?) (?=\w\w)(?!(?:or|and)\b)|^\((?=\w\)$)|(?<=\w)\)$"
    said, right = (re.sub(wrapping, "", text) for text in (said, right))
    if said == right:
        return True
    shorter, longer = sorted([said.casefold(), right.casefold()], key=len)
    if shorter == longer:  # case tells symbols apart, as in r and R or Co and CO
        return True if _has_words(right) else None
    if longer == f"not {shorter}":
        return False
    return None if re.search(rf"(?<!\w){re.escape(shorter)}(?!\w)", longer) else False


def grade(reply: str, answer: str | None, finished: bool = True) -> bool | None:
    r"""Whether the last answer that a reply states is the right one.

    Args:
        reply: What the model wrote. Its answer is the last `\boxed{...}`, or what
            follows the last "Answer:" or "the answer is".
        answer: The right answer: a label such as True or Yes, a number, LaTeX
            mathematics or a phrase.
        finished: False if the reply was cut off at a token limit.

    Returns:
        True or False. None if the reply states no answer that can be read, or if
        there is no right answer to compare it with.
    """
    stated = stated_answer(reply, finished)
    if answer is None or stated is None or len(stated) > MAX_CHARACTERS:
        return None
    said, right = _tidied(stated), _tidied(str(answer))
    words, right_words = _plain(said), _plain(right)
    if not words:
        return None
    if right_words.casefold() in LABELS:
        return _same_label(words.casefold(), right_words.casefold())
    if words == right_words:
        return True
    right_value, right_unit = _value_and_unit(right)
    if re.search(r"[\d\\^=<>]|\w ?[-+*/] ?\w", right_value) and not _has_words(
        right_value
    ):
        return _same_quantity(_value_and_unit(said), (right_value, right_unit))
    return _same_phrase(words, right_words)
