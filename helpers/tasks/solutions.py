"""GSM8K and MATH: steps of the reference solution, linked by the numbers they share."""

import re
from collections.abc import Iterator
from fractions import Fraction

from helpers.errors import StudyError
from helpers.tasks.problem import Problem, Unusable, longest_path
from helpers.tasks.stated import last_box

NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d*\.\d+|\d+")
MARK = re.compile(r"<<([^<>=]*)=([^<>]*)>>")
DRAWING = re.compile(r"\[asy\].*?\[/asy\]", re.DOTALL)
# Mathematics is matched first, so that a full stop inside it ends no step.
BREAK = re.compile(
    r"\\\$|(?P<display>\$\$.*?\$\$|\\\[.*?\\\]|\\begin\{(\w+\*?)\}.*?\\end\{\2\})"
    r"|(?P<inline>\$(?:\\.|[^$\\])*\$)|(?P<end>[.?!](?=\s)|\n\n)",
    re.DOTALL,
)
# What exports of MATH call each of its fields.
MATH_NAMES = {
    "unique_id": ["unique_id"],
    "problem": ["problem", "question"],
    "solution": ["solution"],
    "answer": ["answer", "final_answer", "expected_answer", "extracted_answer"],
}


def _numbers(text: str) -> set[Fraction]:
    found = NUMBER.findall(text.replace(r",\!", ","))
    return {Fraction(number.replace(",", "")) for number in found}


def _problem(
    id: str,
    question: str,
    answer: str | None,
    steps: list[tuple[str, set[Fraction], set[Fraction]]],
    follows: bool,
) -> Problem:
    """Link each step's operands to the latest earlier step with that result.

    A link is ambiguous if the number is also in the question or is the result of
    two steps. With `follows`, a step with no link hangs, ambiguously, on the last.
    """
    given, made = _numbers(question), dict[Fraction, list[int]]()
    edges, ambiguous = [], 0
    for step, (_, operands, results) in enumerate(steps):
        sources = {made[n][-1] for n in operands if n in made}
        unsure = {
            made[n][-1] for n in operands if n in made and (n in given or made[n][1:])
        }
        if follows and step and not sources:
            sources = unsure = {step - 1}
        edges += [(source, step) for source in sorted(sources)]
        ambiguous += len(unsure)
        for number in results:
            made.setdefault(number, []).append(step)
    return Problem(
        id=id,
        group=id,
        prompt=question,
        answer=answer,
        depth=longest_path(len(steps), edges),
        nodes=[text for text, _, _ in steps],
        edges=edges,
        context=question,
        structure="approximate",
        ambiguous=ambiguous,
    )


def read_gsm8k(record: dict, place: str) -> Iterator[Problem]:
    """One step a line. A line with no calculator mark is read from its own text."""
    question = record["question"]
    solution, mark_of_answer, answer = str(record["answer"]).rpartition("####")
    if not mark_of_answer:
        raise StudyError("its `answer` is not a solution that ends in `#### number`")
    steps = []
    for line in filter(str.strip, solution.split("\n")):
        line = re.sub(r"^.*? \*\*(?: |$)", "", line)  # the Socratic files' sub-question
        if mark := MARK.search(line):
            operands = _numbers(mark[1])
            is_fraction = re.fullmatch(r"\d+/[1-9]\d*", mark[2])
            results = {Fraction(mark[2])} if is_fraction else _numbers(mark[2])
        else:
            left, equals, right = line.rpartition("=")
            operands = _numbers(left if equals else line)
            results = _numbers(" ".join(NUMBER.findall(right)[:1])) if equals else set()
        if text := MARK.sub("", line).strip() or (mark and f"{mark[1]} = {mark[2]}"):
            steps.append((text, operands, results))
    answer = answer.strip().replace(",", "")
    yield _problem(place, question, answer, steps, follows=False)


def _math_fields(record: dict) -> dict:
    """A record under MATH's own names. Some exports call the solution `answer`."""
    lowered = {key.lower(): v for key, v in record.items() if v not in (None, "")}
    fields = {}
    for field, names in MATH_NAMES.items():
        if present := [name for name in names if name in lowered]:
            fields[field] = lowered[present[0]]
    if "solution" not in fields and last_box(str(fields["answer"])):
        fields["solution"] = fields.pop("answer")
    return fields


def read_math(record: dict, place: str) -> Iterator[Problem]:
    """One step a sentence. A step's results are the numbers it is first to use."""
    record = _math_fields(record)
    id = str(record.get("unique_id", place))
    if "solution" not in record:
        yield Problem(id, id, record["problem"], str(record["answer"]), depth=None)
        return
    text, start, sentences = DRAWING.sub(" ", record["solution"]), 0, []
    for found in BREAK.finditer(text):
        formula = found["display"] or found["inline"] or ""
        if found["end"] or re.search(r"\.\s*(\$+|\\\]|\\end\{\S+\})$", formula):
            sentences.append(text[start : found.end()])
            start = found.end()
    seen, steps = _numbers(record["problem"]) | {Fraction(n) for n in range(3)}, []
    for sentence in [*sentences, text[start:]]:
        if re.search(r"\w", sentence):
            numbers = _numbers(sentence)
            steps.append((sentence.strip(), numbers, numbers - seen))
            seen |= numbers
    if not steps:
        raise Unusable("the solution is only a drawing")
    answer = record.get("answer", last_box(record["solution"]))
    answer = None if answer is None else str(answer)
    yield _problem(id, record["problem"], answer, steps, follows=True)
