"""Compares a stated answer with the right one.

Never crediting a wrong reply matters more here than reading a loose one.
"""

import re
from fractions import Fraction

from helpers.tasks.stated import stated_answer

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
STYLE = re.compile(r"\\(?:text|textbf|textit|textrm|mathrm|mathbf|mbox)\s*\{([^{}]*)\}")
QUANTITY = re.compile(
    r"(?P<sign>[-+]?)[$€£]?"
    r"(?P<digits>\d{1,3}(?:[, ]\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+)"
    r"(?P<unit> ?[%°]|(?: [a-z]{2,}){1,3})?"
)
# After a number, these words change its value or take it back.
NOT_A_UNIT = re.compile(
    r"\b(?:hundred|thousand|million|billion|trillion|dozen|half|halve|third|quarter"
    r"|fourth|fifth|sixth|seventh|eighth|ninth|tenth|squared|cubed|factorial|pi|root"
    r"|or|and|plus|minus|over|more|less|fewer|least|most|is|was|not|if|wrong)(?:th)?s?\b"
)
MAX_CHARACTERS = 1000  # of an answer


def _plain(text: str) -> str:
    """The text without LaTeX or Markdown styling, in lower case."""
    text = STYLE.sub(r" \1 ", text)
    text = re.sub(r"\^\s*\{?\\circ\}?", "°", text)
    text = re.sub(r"\\[!()\[\]]", "", text)
    text = re.sub(r"\\[,;: ]|~", " ", text)
    text = re.sub(r"\\([$%])", r"\1", text)
    text = text.replace("{,}", ",").replace("−", "-")
    return " ".join(text.casefold().split()).strip("*_`\"'“”$ ").rstrip(".*_ ")


def _same_label(said: str, right: str) -> bool | None:
    said = re.sub(r"[*_]", "", said)
    label = LABEL.match(said)
    mentioned = {LABELS[word] for word in re.findall(r"\w+", said) if word in LABELS}
    if not label or len(mentioned) > 1 or CONDITION.search(said):
        return None
    if (LABELS[label[1]] in ("yes", "no")) != (right in ("yes", "no")):
        return None  # "Yes" does not say whether a claim is true or is false
    return LABELS[label[1]] == LABELS[right]


def _quantity(text: str) -> tuple[Fraction, str] | None:
    """A plain number and its unit, which may be empty."""
    found = QUANTITY.fullmatch(text)
    if not found or NOT_A_UNIT.search(found["unit"] or ""):
        return None
    value = Fraction(found["sign"] + re.sub("[, ]", "", found["digits"]))
    unit = (found["unit"] or "").strip()
    return value, {"percent": "%", "degrees": "°"}.get(unit, unit)


def _same_quantity(
    said: tuple[Fraction, str], right: tuple[Fraction, str]
) -> bool | None:
    (value, unit), (right_value, right_unit) = said, right
    if unit and right_unit and unit != right_unit:
        return None
    is_share = unit == "%" and not right_unit and 0 < right_value < 1
    return value == right_value or (is_share and value / 100 == right_value)


def _has_words(text: str) -> bool:
    without_commands = re.sub(r"\\(?:begin|end)\{\w+\}|\\[a-z]+", " ", text)
    return bool(re.search(r"[^\W\d_]{3}|\bor\b", without_commands))


def _same_mathematics(said: str, right: str) -> bool | None:
    from math_verify import LatexExtractionConfig, parse, verify  # slow to import

    stated, expected = (
        parse(f"${text.strip(' $*_.')}$", [LatexExtractionConfig()], "no_fallback")
        for text in (said, right)
    )
    return bool(verify(expected, stated)) if stated and expected else None


def _same_phrase(said: str, right: str) -> bool | None:
    """Equal but for an article. A phrase that only contains the other is unread."""
    said, right = (
        re.sub(r"^(?:the|an?) (?=\w)(?!(?:or|and)\b)|^\((?=\w\)$)|(?<=\w)\)$", "", text)
        for text in (said, right)
    )
    if said == right:
        return True
    shorter, longer = sorted([said, right], key=len)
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
    said, right = _plain(stated), _plain(str(answer))
    if not said:
        return None
    if right in LABELS:
        return _same_label(said, right)
    if said == right:
        return True
    quantity, right_quantity = _quantity(said), _quantity(right)
    if quantity and right_quantity:
        return _same_quantity(quantity, right_quantity)
    is_mathematics = re.search(r"[\d\\^=]", right) and not _has_words(right)
    if not (right_quantity or is_mathematics):
        return _same_phrase(said, right)
    return None if _has_words(said) else _same_mathematics(stated, str(answer))
