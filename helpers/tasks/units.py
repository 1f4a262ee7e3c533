"""Splits an answer into its value and its unit, so that each is compared by itself."""

import re

TEXT = r"\\text\{([^{}]*)\}"
POWER = r"(?:\^\{?-?\d\}?)?"
# A single letter is a unit only in \text{}, since "6h" may be a product.
UNIT = re.compile(
    rf"(?:\s*[%°](?: ?[CF]\b)?|\s*{TEXT}{POWER}"
    rf"|(?<=[\d}}]) +[A-Za-z]{{2,}}(?:[ /][A-Za-z]+){{0,3}}{POWER}){{1,4}}$"
)
CURRENCY = re.compile(r"(?P<sign>-?)(?P<currency>[$€£¥])\s*(?=[-\d.\\])")
# After a number, these words change its value or take it back.
NOT_A_UNIT = re.compile(
    r"\b(?:hundred|thousand|million|billion|trillion|lakh|crore|dozen|half|halve|third"
    r"|quarter|fourth|fifth|sixth|seventh|eighth|ninth|tenth|factorial|pi|root|sqrt"
    r"|sin|cos|tan|log|mod|abc|xyz|remainder|repeating|negative|below|or|and|plus|minus"
    r"|over|more|less|fewer|least|most|is|was|not|if|wrong|maybe)(?:th)?s?\b"
    r"|^(?:squared|cubed|[kbie]|bn|mil)$|(?-i:^M$)|(?<![\^-])\d|[,;=()]",
    re.IGNORECASE,
)
# Any other pair of bare letters after a number may be a product, as in "6 xy".
SHORT_UNITS = r"[cmkn]m|[kmc]g|m[lLs]|ft|in|yd|mi|oz|lb|hr|sq|cu|[aApP][mM]|[kM]?Hz"
SYNONYMS = {
    "%": "percent",
    "°": "degree",
    "$": "dollar",
    "€": "euro",
    "£": "pound",
    "m": "meter",
    "metre": "meter",
    "cm": "centimeter",
    "km": "kilometer",
    "kg": "kilogram",
    "ft": "foot",
    "feet": "foot",
    "in": "inch",
    "inche": "inch",
    "sq": "square",
}


def _canonical(unit: str) -> str:
    """One spelling of a unit. A short symbol keeps its case, as mW is not MW."""
    squared = re.fullmatch(r"(\S+) ?\^2", unit)
    words = ["square", squared[1]] if squared else unit.split()
    words = [w.lower().removesuffix("s") if len(w) > 3 else w for w in words]
    return " ".join(SYNONYMS.get(word, word) for word in words)


def split_unit(text: str) -> tuple[str, str]:
    r"""An answer's value and its unit, which is empty if it has none.

    `text` has every style of text written as `\text{}`.
    """
    units = []
    if currency := CURRENCY.match(text):
        units.append(currency["currency"])
        text = currency["sign"] + text[currency.end() :]
    if (found := UNIT.search(text)) and re.search(r"[\d\\]", text[: found.start()]):
        words = re.sub(r"[{}.]", "", re.sub(TEXT, r" \1", found[0])).strip()
        may_be_product = re.fullmatch(r" +[A-Za-z]{2}(?:\^.*)?", found[0])
        is_known = re.fullmatch(rf"(?:{SHORT_UNITS})(?:\^.*)?", words)
        if not NOT_A_UNIT.search(words) and (is_known or not may_be_product):
            units.append(words)
            text = text[: found.start()]
    return text.strip(), " ".join(dict.fromkeys(map(_canonical, units)))
