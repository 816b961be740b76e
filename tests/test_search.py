"""Search on table models, against hand calculations and exhaustive search."""

import itertools
import math
import zlib
from collections import Counter

import numpy as np
import pytest

from nextword.search.beam import beam_search
from nextword.search.mixtures import Fusion, Mixture
from nextword.search.phrases import Phrases
from nextword.search.protocol import NOTHING, Predictor, narrow
from nextword.search.rules import Rules
from nextword.search.sampling import ARGMAX, Sampler, row_generators, sample
from nextword.text.words import Words

A, B, C = 2, 3, 4
START = np.array([0])


class TableModel(Predictor):
    """`table(source, history)` gives the probabilities of the end symbol, the unknown word, a, b and so on."""

    steps = 0

    def __init__(self, table, size):
        self.table, self.size, self.words = table, size, Words.of(["a", "b", "c", *map(str, range(size))][: size - 2])

    def start(self, sources, history):
        return [(tuple(source), tuple(history)) for source in sources]

    def step(self, state, tokens, best=None, candidates=None):
        state = [(source, (*history, int(token))) for (source, history), token in zip(state, tokens, strict=True)]
        self.steps += 1
        with np.errstate(divide="ignore"):
            logprobs = np.log([self.table(source, history[1:]) for source, history in state]).astype(np.float32)
        return narrow(logprobs, state, best, candidates)

    def select(self, state, rows):
        return [state[row] for row in rows.ravel()]

    def join(self, states):
        return [row for state in states for row in state]

    def rules(self, *most, **more):
        return Rules(self.words, most, **more)


def random_model(seed, size=5):
    def table(source, history):
        return np.random.default_rng([seed, zlib.crc32(bytes([*source, 99, *history]))]).dirichlet([0.7] * size)

    return TableModel(table, size)


def exhaustive(model, most, penalty, allowed=lambda tokens: True, source=()):
    scored = []
    for tokens in (
        each for length in range(most + 1) for each in itertools.product(range(2, model.size), repeat=length)
    ):
        total = sum(math.log(model.table(source, tokens[:at])[token]) for at, token in enumerate([*tokens, 0]))
        if allowed(tokens):
            scored.append((total / (len(tokens) + 1) ** penalty, [*tokens]))
    return sorted(scored, reverse=True)


def texts(hypotheses):
    return [[token for token in each.tokens if token] for each in hypotheses]


@pytest.mark.parametrize("penalty", [0, 0.6, 1, 2])
@pytest.mark.parametrize("seed", range(8))
def test_a_beam_as_wide_as_the_space_is_exhaustive_search(seed, penalty):
    model, n_best = random_model(seed), [1, 5][seed % 2]
    sources, limits = [np.array([1]), np.array([2]), np.array([3])], [4, 2, 3]
    found = beam_search(model, sources, START, model.rules(*limits), 81, n_best, penalty)
    for source, most, hypotheses in zip(sources, limits, found):
        scores, tokens = zip(*exhaustive(model, most, penalty, source=source)[:n_best])
        assert texts(hypotheses) == list(tokens)
        assert [each.score for each in hypotheses] == pytest.approx(scores, abs=1e-5)


def has_repeat(tokens, n):
    windows = [tokens[at : at + n] for at in range(len(tokens) - n + 1)]
    return len(set(windows)) < len(windows)


def holds(tokens, phrase):
    return any(tokens[at : at + len(phrase)] == phrase for at in range(len(tokens)))


@pytest.mark.parametrize("seed", range(6))
def test_rules_give_the_best_of_what_they_allow(seed):
    model = random_model(seed)
    for rules, allowed in [
        ({"min_length": 3}, lambda tokens: len(tokens) >= 3),
        ({"no_repeat": 1}, lambda tokens: not has_repeat(tokens, 1)),
        ({"no_repeat": 2, "min_length": 4}, lambda tokens: len(tokens) == 4 and not has_repeat(tokens, 2)),
        ({"banned": Phrases(model.words, ["a", "b c"])}, lambda tokens: A not in tokens and not holds(tokens, (B, C))),
        ({"required": [Phrases(model.words, ["c", "a b"])]}, lambda tokens: C in tokens and holds(tokens, (A, B))),
    ]:
        (found,) = beam_search(model, [NOTHING], START, model.rules(4, **rules), 120, 3)
        assert texts(found) == [tokens for _, tokens in exhaustive(model, 4, 1, allowed)[:3]], rules
        (narrow_beam,) = beam_search(model, [NOTHING], START, model.rules(4, **rules), 2)
        assert allowed(tuple(texts(narrow_beam)[0]))
        if "required" not in rules:
            generators = row_generators(seed, [NOTHING] * 20, range(20))
            for tokens in sample(model, [NOTHING] * 20, START, model.rules(*[4] * 20, **rules), Sampler(), generators):
                assert allowed(tuple(token for token in tokens if token))


@pytest.mark.parametrize("seed", range(10))
def test_a_narrow_beam_keeps_the_best_extensions_and_refills(seed):
    model, traces = random_model(seed, 6), [[]]
    (found,) = beam_search(model, [NOTHING], START, model.rules(6), 3, 4, 1, traces)
    live, finished = [(0.0, ())], []
    for length in range(7):  # The plain algorithm, never stopping early.
        ranked = sorted(
            (
                (total + math.log(model.table((), tokens)[token]), (*tokens, token))
                for total, tokens in live
                for token in (0, 2, 3, 4, 5)
            ),
            reverse=True,
        )
        live = [each for each in ranked if each[1][-1]][:3]
        ended = [each for each in ranked if not each[1][-1] and (each > live[-1] or length == 6)]
        finished += [(total / len(tokens), list(tokens[:-1])) for total, tokens in ended]
        if length < min(6, len(traces[0])):
            step = traces[0][length]
            assert [each.token for each in step.kept] == [tokens[-1] for _, tokens in live]
            assert len(step.finished) == len(ended)
            assert max(each.logprob for each in step.dropped) <= step.kept[-1].logprob
    assert texts(found) == [tokens for _, tokens in sorted(finished, reverse=True)[:4]]


@pytest.mark.parametrize("n_best", [1, 2, 5])
def test_the_search_does_not_stop_while_a_longer_branch_can_win(n_best):
    model = TableModel(lambda _, history: {(): [0.55, 0, 0.45, 0], (A,): [0, 0, 0, 1]}.get(history, [1, 0, 0, 0]), 4)
    assert texts(beam_search(model, [NOTHING], START, model.rules(10), 2, n_best)[0]) == [[A, B], []][:n_best]
    assert texts(beam_search(model, [NOTHING], START, model.rules(10), 2, n_best, 0)[0])[0] == []


def test_a_generous_limit_adds_no_steps_to_a_search_that_ends_well_within_the_usual_one():
    def search(most, **more):
        model = TableModel(lambda _, history: [0.9, 0, 0.05, 0.05] if len(history) == 3 else [0.01, 0, 0.7, 0.29], 4)
        return beam_search(model, [NOTHING], START, model.rules(most, **more), 3), model.steps

    found, steps = search(12)
    assert search(2_000, usual_lengths=[12]) == (found, steps) and texts(found[0]) == [[A, A, A]]


@pytest.mark.parametrize("min_length", [0, 20])
def test_a_generous_limit_still_lets_a_better_output_pass_the_usual_one(min_length):
    model = TableModel(lambda _, history: [0.9, 0, 0.05, 0.05] if len(history) == 30 else [0.01, 0, 0.98, 0.01], 4)
    rules = model.rules(2_000, usual_lengths=[5], min_length=min_length)
    assert beam_search(model, [NOTHING], START, rules, 3)[0][0].tokens == [A] * 30 + [0] and model.steps < 40


def test_a_beam_and_top_k_wider_than_the_alphabet():
    model = random_model(0, 4)
    (found,) = beam_search(model, [NOTHING], START, model.rules(5), 10, 10)
    assert len({tuple(each.tokens) for each in found}) == 10 and all(math.isfinite(each.score) for each in found)
    drawn = sample(
        model,
        [NOTHING] * 50,
        START,
        model.rules(*[5] * 50),
        Sampler(top_k=100),
        row_generators(0, [NOTHING] * 50, range(50)),
    )
    assert {token for tokens in texts(found) + drawn for token in tokens} == {0, A, B}


def first_tokens(chances, sampler, count=4_000):
    model, sources = TableModel(lambda *_: [0, 0, *chances], 2 + len(chances)), [NOTHING] * count
    drawn = sample(model, sources, START, model.rules(*[1] * count), sampler, row_generators(0, sources, range(count)))
    return {token - 2: times / count for token, times in Counter(tokens[0] for tokens in drawn).items()}


@pytest.mark.parametrize(("top_p", "kept"), [(0.75, 2), (0.76, 3), (0.01, 1), (1, 4)])
def test_top_p(top_p, kept):
    assert len(first_tokens([0.5, 0.25, 0.125, 0.125], Sampler(top_p=top_p), 300)) == kept


def test_samples_follow_the_distribution():
    assert first_tokens([0.1, 0.6, 0.3], Sampler()) == pytest.approx({0: 0.1, 1: 0.6, 2: 0.3}, abs=0.03)
    assert first_tokens([0.1, 0.6, 0.3], Sampler(top_k=2)) == pytest.approx({1: 2 / 3, 2: 1 / 3}, abs=0.03)
    assert first_tokens([0.1, 0.6, 0.3], Sampler(0.5)) == pytest.approx({0: 1 / 46, 1: 36 / 46, 2: 9 / 46}, abs=0.03)
    wide = np.zeros(700)
    wide[[0, 125, 126, 400, 699]] = 0.2
    assert first_tokens(wide, Sampler(), 2_000) == pytest.approx(dict.fromkeys([0, 125, 126, 400, 699], 0.2), abs=0.03)
    assert first_tokens(wide * np.linspace(1.1, 0.9, 700), Sampler(top_p=0.5), 500).keys() == {0, 125, 126}


@pytest.mark.parametrize("sampler", [Sampler(1e-6), Sampler(1e-300), Sampler(0), ARGMAX])
def test_a_cold_sampler_is_greedy(sampler):
    assert first_tokens([0.3, 0.31, 0.29, 0.1], sampler, 50) == {1: 1}


def test_mixture_and_fusion_by_hand():
    parts = [TableModel(lambda *_, row=row: row, 4) for row in ([0.5, 0, 0.5, 0], [0.1, 0, 0.3, 0.6])]
    for model, expected in [
        (Mixture(parts, [0.25, 0.75]), [0.2, 0, 0.35, 0.45]),
        (Fusion(parts, [1, 0.5]), [0.5 * 0.1**0.5, 0, 0.5 * 0.3**0.5, 0]),
    ]:
        assert np.exp(model.step(model.start([NOTHING], NOTHING), START).logprobs[0]) == pytest.approx(expected)
