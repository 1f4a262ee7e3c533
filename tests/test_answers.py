import json
from concurrent.futures import ThreadPoolExecutor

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


@pytest.mark.parametrize("folder", ["cases", "cases/open"])
def test_the_collected_cases(samples, folder):
    for line in (samples / folder / "answers.jsonl").read_text().splitlines():
        case = json.loads(line)
        found = grade(case["reply"], case["answer"], case["finished"])
        assert found is case["right"] or (found is None and case["may_be_unread"]), case


# Many are of the kinds reported in the issues of Hugging Face's Math-Verify.
DIFFERENT = [
    ("2(3)", "5"),
    ("1011_2", "1011_3"),
    ("1011_{2}", "1011"),
    (r"\frac{1}{2004!}", r"\frac{1}{2006!}"),
    (r"10^{-30}", "0"),
    ("1e-20", "2e-20"),
    ("1.0000001", r"\frac{2}{2}"),
    (r"\frac{2^{205}+1}{2^{206}}", r"\frac12"),
    (r"\sqrt{10^{40}+1}", "10^{20}"),
    ("3.141593", r"\pi"),
    ("3t", "3"),
    (r"3\pi r", r"3\pi"),
    (r"(2)(\frac12)", "2.5"),
    ("A^T", "A"),
    ("3 m", "3"),
    ("3 xy", "3"),
    (r"3\pi", "3"),
    (r"3\text{k}", "3"),
    (r"3\mathrm{i}", "3"),
    (r"3 \text{ million}", "3"),
    (r"3 \text{ mW}", r"3 \text{ MW}"),
    (r"3 \text{ cm}^2", r"3 \text{ cm}^3"),
    (r"\frac12\text{ kg}", r"0.5\text{ g}"),
    (r"30^\circ C", r"30^\circ F"),
    ("50 cents", r"\$50"),
    ("€5", "£5"),
    (r"0.5\%", "0.5"),
    (r"5\%", "500"),
    ("a+B", "A+b"),
    ("n", "N"),
    ("Co", "CO"),
    (r"\Omega", r"\omega"),
    ("n=1, 2, 3", "n=2, 3, 4"),
    ("D = (0, 1.5)", "D = (0, 1)"),
    (r"21, 36, \text{ and } 82", "19, 46, 82"),
    (r"1 + \frac{1}{\mathrm{e}}", r"1 - \frac{1}{\mathrm{e}}"),
    ("2021", r"\pm 2021"),
    ("1:00", "12:00"),
    ("2:30", "1:15"),
    (r"1, 3, \ldots, n", r"1, 3, n"),
    ("2020-02-01", "2020-01-02"),
    ("4-6", "3-5"),
    ("2 3", "6"),
    ("2 3", "23"),
    ("5²", "52"),
    ("(2, 1)", "(1, 2)"),
    ("(3, 2, 1)", "(1, 2, 3)"),
    ("[1, 2)", "[1, 2]"),
    ("[3, 1]", "[2, 1]"),
    (r"\{1, 2\}", "(1, 2)"),
    ("2, 2, 3", "2, 3"),
    ("y = 5", "x = 5"),
    ("2x = 5", "5"),
    ("x < 5", r"x \le 5"),
    ("-x < -5", "x < 5"),
    (r"x \ne 5", "5"),
    ("x=2, y=1", "x=1, y=2"),
    ("f'(x)", "f(x)"),
    (r"0.\overline{3}", "0.3"),
    (r"3 \pmod{5}", r"3 \pmod{7}"),
    (r"\begin{pmatrix}1\\2\end{pmatrix}", r"\begin{pmatrix}1&2\end{pmatrix}"),
    (r"\frac{1}{0}", r"\frac{2}{0}"),
    (r"-\infty", r"\infty"),
    ("The statement is not true.", "True"),
]
SAME = [
    ("1011_{2}", "1011_2"),
    (r"2^{-70}", r"\frac{1}{2^{70}}"),
    (r"3 \times 10^{-5}", "3e-05"),
    (r"0.1", r"\frac{1}{10}"),
    ("1 1/2", r"\frac32"),
    (r"1\frac{1}{2}", "1.5"),
    (r"\frac 3 4", "0.75"),
    ("(x+1)^2", "x^2 + 2x + 1"),
    (r"R^2 \cdot 4\pi", r"4\pi R^2"),
    ("2√3", r"\sqrt{12}"),
    ("-5i + 6", "6 - 5i"),
    ("x = 5", "5"),
    ("5", "x=5"),
    ("2 + 3 = 5", "5"),
    ("2x - y + 3 = 0", "y = 2x + 3"),
    ("5 > x", "x < 5"),
    ("x < 3", r"(-\infty, 3)"),
    (r"(-\infty, 3)", "x < 3"),
    (r"x \in [-2, 7]", "[-2,7]"),
    (r"(9,36) \cup (0,9)", r"(0,9) \cup (9,36)"),
    (r"\left(3, \frac{\pi}{2}\right)", r"(3,\pi/2)"),
    (r"1 \text{ and } -2", "-2, 1"),
    (r"1+\sqrt2, 1-\sqrt2", r"1 \pm \sqrt{2}"),
    (r"\begin{pmatrix}0.5\\2\end{pmatrix}", r"\begin{pmatrix} 1/2 \\ 2 \end{pmatrix}"),
    (r"15 \text{ square centimeters}", r"15\mbox{ cm}^2"),
    (r"\text{12 apples}", "12"),
    (r"60 \text{ km/h}", "60"),
    ("60 miles per hour", "60"),
    ("50 dollars", r"\$50"),
    (r"-\$5", "-5"),
    (r"10,\!080", "10080"),
    ("0.25", r"25\%"),
    (r"25\%", r"\frac14"),
    (r"\mathbf{\frac{1}{2}}", "0.5"),
    (r"\boxed{7}", "7"),
    ("C", r"\text{(C)}"),
    (r"\text{evelyn}", r"\text{Evelyn}"),
    ("４２", "42"),
]


@pytest.mark.parametrize(("first", "second"), DIFFERENT)
def test_another_value_is_never_credited(first, second):
    assert not grade(rf"\boxed{{{first}}}", second)
    assert not grade(rf"\boxed{{{second}}}", first)


@pytest.mark.parametrize(("said", "right"), SAME)
def test_the_same_value_is_credited(said, right):
    assert grade(rf"\boxed{{{said}}}", right) is True


@pytest.mark.parametrize(
    "reply",
    [
        r"One root is \boxed{2} and the other is \boxed{9}.",
        r"$x = \boxed{2}$, $x = \boxed{9}$",
        r"$x = \boxed{2}$ or $x = \boxed{9}$",
        "1. \\boxed{2}\n2. \\boxed{9}",
        r"\boxed{9} or 10",
        r"\boxed{9} is wrong.",
        r"Is it \boxed{9}?",
        r"It is more than \boxed{9}.",
        r"-\boxed{9}",
        r"\frac{1}{\boxed{9}}",
        r"\boxed{9}\sqrt{2}",
        r"\boxed{9} million",
        r"\boxed{9}. But this answer is incorrect.",
    ],
)
def test_a_box_that_is_not_the_whole_answer_is_not_credited(reply):
    assert not grade(reply, "9")
    assert grade(rf"{reply} So the final answer is \boxed{{9}}.", "9")


@given(st.integers(1, 300), st.integers(1, 9))
def test_values_are_told_apart_however_small_they_are(power, more):
    right = rf"\frac{{1}}{{3^{{{power}}}}}"
    assert grade(rf"\boxed{{3^{{-{power}}}}}", right) is True
    assert grade(rf"\boxed{{3^{{-{power + more}}}}}", right) is False


def test_any_thread_can_grade_and_an_endless_sum_is_unread():
    replies = [r"\boxed{9^{9^{9^9}}}", r"\boxed{\sqrt{4}}", r"\boxed{\sqrt{5}}"]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(grade, replies, "222")) == [None, True, False]
