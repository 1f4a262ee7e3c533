import re
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_score

from helpers import StudyError
from helpers.settings import Task
from helpers.tasks import chains, trees

FORMS = ["plain", "distractors", "matched", "branched"]


def solved(problem):
    """The answer, the depth and all that follows, from the prompt's words alone."""
    context, asked = problem.prompt.lower().split(" true or false: ")
    name, query = asked.rstrip(".").split(" is ")
    known, rules = {}, []
    for sentence in re.sub(r"\ba |(?<=pus)es\b", "", context).rstrip(".").split(". "):
        body, head = re.fullmatch(
            r"(?:everything that is |every |each )?(.*) (?:is|are) (.*)", sentence
        ).groups()
        if body == name:
            known[head] = 0
        else:
            rules.append((body.split(" and "), head))
    for _ in rules:
        for body, head in rules:
            if known.keys() >= set(body):
                known.setdefault(head, 1 + max(known[part] for part in body))
    opposite = (
        query.removeprefix("not ") if query.startswith("not ") else f"not {query}"
    )
    assert (query in known) != (opposite in known)
    assert all(
        re.sub(r"^\w+ is (a )?", "", node)[:-1] in known for node in problem.nodes
    )
    return str(query in known), known.get(query, known.get(opposite))


@given(st.sampled_from(FORMS), st.integers(0, 10**6), st.integers(1, 7))
def test_a_chains_answer_and_depth_follow_from_its_text(form, seed, depth):
    for problem in chains.generate(
        Task(reader="chains", form=form, seed=seed, depth=depth), 14
    ):
        assert solved(problem) == (problem.answer, problem.depth)
        if form in chains.EQUAL_LENGTH and problem.depth > 1:
            twin = chains.donor(problem)
            assert solved(twin) == (twin.answer, 1) and twin.answer != problem.answer
            words = zip(problem.prompt.split(), twin.prompt.split(), strict=True)
            assert sum(a != b for a, b in words) == 1


@pytest.mark.parametrize("form", FORMS)
def test_chains_are_balanced_and_seeded(form):
    problems = chains.generate(task := Task(reader="chains", form=form), 100)
    assert set(Counter((p.depth, p.answer) for p in problems).values()) == {10}
    assert problems == chains.generate(task, 100)
    others = chains.generate(task.model_copy(update={"seed": 1}), 100)
    assert not {p.prompt for p in problems} & {p.prompt for p in others}


def leaks(form):
    problems = chains.generate(Task(reader="chains", form=form), 1500)
    depth, prompts = [p.depth for p in problems], [p.prompt for p in problems]
    words = CountVectorizer().fit_transform(prompts).toarray()
    words = np.hstack([words, np.sort(words)[:, -12:]])  # how often words repeat
    skill = cross_val_score(RidgeCV([1, 1e4]), words, depth, cv=3).mean()
    return abs(spearmanr(list(map(len, prompts)), depth).statistic), skill


def test_length_and_word_counts_carry_no_depth_in_matched_chains():
    assert max(leaks("matched")) < 0.06
    assert max(leaks("branched")) < 0.06
    assert min(leaks("plain")) > 0.9


@given(st.sampled_from([(1, 5), (2, 2), (3, 3), (5, 2), (4, 1)]), st.integers(0, 10**6))
def test_a_trees_proof_follows_from_its_text(shape, seed):
    depth, fan_in = shape
    for problem in trees.generate(
        Task(reader="trees", depth=depth, fan_in=fan_in, seed=seed), 2
    ):
        assert solved(problem) == (problem.answer, depth)
        graph = nx.DiGraph(problem.edges)
        assert nx.is_arborescence(graph.reverse()) and len(graph) == len(problem.nodes)
        assert {degree for _, degree in graph.in_degree} == {0, fan_in}


def test_sizes_past_the_limits_are_refused():
    with pytest.raises(StudyError, match="limit"):
        trees.generate(Task(reader="trees", depth=10**9), 1)
    with pytest.raises(StudyError, match="depth 30"):
        chains.generate(Task(reader="chains", depth=31), 1)


def shortcut_accuracy(form):
    """Guess that the trait is the one whose class some rule leads to."""
    right = []
    for problem in chains.generate(Task(reader="chains", form=form), 400):
        context, asked = problem.prompt.lower().split(" true or false: ")
        trait = asked.rstrip(".").split(" is ")[1]
        [kind] = re.findall(rf"(\w+pus)(?:es)? (?:is|are) {trait}\.", context)
        guess = len(re.findall(rf"\b{kind}", context)) > 1
        right.append(str(guess) == problem.answer)
    return np.mean(right)


def test_a_lone_decoy_gives_the_answer_away_and_two_equal_branches_do_not():
    assert shortcut_accuracy("matched") == 1
    assert shortcut_accuracy("branched") == pytest.approx(0.5, abs=0.05)


@given(st.integers(0, 10**6))
def test_an_irregular_trees_proof_follows_from_its_text(seed):
    problems = trees.generate(Task(reader="trees", form="irregular", seed=seed), 2)
    for problem in problems:
        assert solved(problem) == (problem.answer, problem.depth)
        assert nx.is_arborescence(nx.DiGraph(problem.edges).reverse())
        assert 24 <= len(problem.nodes) <= 32
    assert problems[0].edges != problems[1].edges
