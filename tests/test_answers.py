import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import grade
from helpers.config import load_config, load_task
from helpers.project import TEMPLATE
from helpers.tasks.load import load


@pytest.mark.parametrize(
    ("reply", "answer", "right"),
    [
        (r"\boxed{\text{True}}", "True", True),
        (r"\boxed{False}", "True", False),
        (r"\boxed{Uncertain}", "Unknown", True),
        ("**Final answer:**\n\nNo, it cannot.", "No", True),
        ("Answer: **False**. Had it been true, ...", "False", True),
        (r"so \boxed{\frac{1}{2}}", "0.5", True),
        (r"\boxed{\dfrac{\sqrt{2}}{2}}", r"\frac{1}{\sqrt{2}}", True),
        (r"\boxed{\{1, 2\}}", r"\{2, 1\}", True),
        (r"\boxed{\$1{,}800.00}", "1800", True),
        (r"\boxed{90^\circ}", "90", True),
        (r"\boxed{25\%}", "0.25", True),
        (r"\boxed{-3}", "3", False),
        ("The answer is 180, because 18 is too few.", "18", False),
        ("Answer: The Sun.", "sun", True),
        ("Answer: (B)", "B", True),
        ("Answer: C++", "C", None),
        ("Answer: the moon", "the sun", False),
        (r"\boxed{24 days}", "24 hours", None),
        (r"\boxed{35 thousand}", "35", None),
        (r"\boxed{35 \text{ or } 36}", "35", None),
        (r"\boxed{35x}", "35", False),
        ("Answer: A or B", "A", None),
        ("Answer: A or B", "B", None),
        ("Answer: True or False", "True", None),
        ("Answer: True, if Rex is shy.", "True", None),
        ("Answer: no idea", "No", None),
        ("Answer: Yes", "True", None),
        ("The answer is not true.", "True", None),
        ("I don't think the answer is yes.", "Yes", None),
        ("If the answer is True, Rex is shy.", "True", None),
        ("So the answer is 35?", "35", None),
        (r"It is not \boxed{35}", "35", None),
        (r"\boxed{True} or \boxed{False}", "False", None),
        (r"\boxed{35}. No: the answer is something else.", "35", None),
        (r"<think>\boxed{35}</think>I cannot say.", "35", None),
        (r"<think>\boxed{35}", "35", None),
        (r"\boxed{34}</think>\boxed{35}", "35", True),
        ("She makes 18.", "18", None),
        (r"\boxed{18}", None, None),
    ],
)
def test_a_finished_reply(reply, answer, right):
    assert grade(reply, answer) is right


@given(st.integers(0, 10**7), st.integers(1, 99), st.data())
def test_no_start_of_a_wrong_reply_is_credited(answer, more, data):
    wrong = data.draw(st.sampled_from([f"{answer}{more}", f"{answer}.{more}"]))
    form = data.draw(st.sampled_from([r"It is \boxed{%s}.", "The answer is %s.\n"]))
    reply = form % wrong
    if float(wrong) != answer:
        assert grade(reply, str(answer)) is False
        assert not any(grade(reply[:n], str(answer), False) for n in range(len(reply)))
    assert grade(form % answer, str(answer), finished=False)


def test_every_instruction_asks_for_a_box_and_states_no_answer(project):
    for path in (TEMPLATE / "params/task").glob("*.yaml"):
        instruction = load_task(path.stem)[0].instruction
        assert r"\boxed{}" in instruction
        for answer in "True", "False", "Unknown", "Yes", "No":
            assert grade(instruction, answer) is None


def test_echoing_the_prompt_is_never_right_and_boxing_the_answer_is(samples, project):
    config = load_config(["study=small", f"datasets={samples / 'data'}"])
    for task in config.tasks.values():
        for problem in load(task, config.datasets, 20).problems[:200]:
            echo = f"{problem.prompt}\n{task.instruction}"
            assert not grade(echo, problem.answer)
            if problem.answer is not None:
                assert grade(rf"{echo} \boxed{{{problem.answer}}}", problem.answer)


def test_the_collected_cases(samples):
    for line in (samples / "cases/answers.jsonl").read_text().splitlines():
        case = json.loads(line)
        found = grade(case["reply"], case["answer"], case["finished"])
        assert found is case["right"] or (found is None and case["may_be_unread"]), case
