"""Beam search over a batch: keep the K best of all extensions, and retire a branch at the end symbol."""

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextword.search.phrases import Phrases
from nextword.search.protocol import Predictor, Step, best_columns
from nextword.search.rules import Rules
from nextword.text.tokens import END, Floats, Ids
from nextword.threads import stop_if_abandoned


class Hypothesis(NamedTuple):
    score: float  # logprob / length^penalty, where the end symbol counts in both.
    tokens: list[int]  # With the end symbol, unless the length limit stopped it.


class Branch(NamedTuple):
    parent: int  # Its place among the branches kept at the step before.
    token: int
    logprob: float  # Of the whole branch.


class TraceStep(NamedTuple):
    kept: list[Branch]
    dropped: list[Branch]  # The K best of those that were not kept.
    finished: list[Branch]


def beam_search(
    model: Predictor,
    sources: Sequence[Ids],
    prompt: Ids,
    rules: Rules,
    beam: int,
    n_best: int = 1,
    length_penalty: float = 1.0,
    traces: list[list[TraceStep]] | None = None,
    with_beaten: bool = False,
) -> list[list[Hypothesis]]:
    """Each source's `n_best` hypotheses, best first. `prompt` begins with the start symbol.

    An extension by the end symbol retires if it beats the K-th branch that goes on, so its place is refilled.
    A source's search stops when none of its branches can still beat its `n_best`-th finished one.
    `with_beaten` also lists, after them, those that were among the best for a while. They cost nothing.
    """
    model = model.without_cache()
    beams = _Beams(rules, prompt, len(sources), beam)
    finished = _Finished(rules, len(sources), n_best, length_penalty)
    best = None if rules.need_every_token else beam * (2 if traces else 1) + len(rules.never) + 1
    state = model.start(sources, prompt[:-1])
    while True:
        stop_if_abandoned()
        step = model.step(state, beams.tokens, best)
        extensions = beams.extend(step)
        retiring = beams.retiring(extensions, finished)
        finished.add(beams, extensions.ended, retiring)
        if traces:
            _record(traces, beams.lines, extensions, retiring)
        searching = finished.can_be_beaten(beams, extensions.totals)
        if searching is not None and not np.count_nonzero(searching):
            return [each if with_beaten else each[:n_best] for each in finished.hypotheses]
        state = model.select(step.state, beams.advance(extensions, searching))


class _Extensions(NamedTuple):
    """One step's ways to go on, for G sources with K branches and C tokens to choose from."""

    scores: Floats  # [G, K * C]: the log-probability of each branch with each token.
    ids: Ids | None  # [G * K, C]: those tokens, unless they are the whole vocabulary.
    chosen: Ids  # [G, K]: the places in `scores` of the next branches.
    totals: Floats  # [G, K]: their log-probabilities.
    ended: Floats  # [G, K]: the log-probability of each present branch with the end symbol.


class _Beams:
    """The live branches of the G sources that are still being searched. Each has K, in rows of its own."""

    def __init__(self, rules: Rules, prompt: Ids, sources: int, size: int) -> None:
        self.rules, self.prompt, self.size = rules, prompt, size
        self.lines = np.arange(sources)  # [G]: which sources those are.
        self.totals = np.zeros((sources, 1), np.float32)  # [G, K]: each branch's log-probability.
        self.written = np.zeros((sources, 0), np.int64)  # [G * K, length]
        self.tokens = np.full(sources, prompt[-1], np.int64)  # [G * K]: what the model reads next.
        self.length = 0
        self._limits = set(rules.max_lengths.tolist())
        self._penalty = rules.penalty.copy()
        self._penalty[END] = -np.inf

    def extend(self, step: Step) -> _Extensions:
        """Scores every extension that the rules allow, and chooses each source's next branches."""
        logprobs, ids, end, _ = step
        if ids is None:
            self.rules.restrict(logprobs, self.written, self.prompt, self.lines)
            end = logprobs[:, END].copy()
            logprobs[:, END] = -np.inf
        else:
            logprobs += self._penalty.take(ids)
            self.rules.restrict_best(logprobs, ids, self.written, self.prompt)
        if quotas := self.rules.extras.quotas:
            quotas.restrict(logprobs, ids, self.written, self.lines)
        groups, width = self.totals.shape
        logprobs += self.totals.reshape(-1, 1)
        scores, ended = logprobs.reshape(groups, -1), self.totals + end.reshape(groups, width)
        if required := self.rules.required:
            beams = zip(self.lines.tolist(), scores.reshape(groups, width, -1), np.split(self.written, groups), ended)
            chosen = np.array(
                [_allocate(required[line], own, text, ends, self.size) for line, own, text, ends in beams]
            )
        else:
            chosen = best_columns(scores, self.size)
        if groups > 1:
            chosen = chosen + np.arange(0, scores.size, scores.shape[1])[:, None]
        return _Extensions(scores, ids, chosen, scores.take(chosen), ended)

    def retiring(self, extensions: _Extensions, finished: "_Finished") -> np.ndarray:
        """[G, K]: which branches end here. At a source's limit all do, and its extensions are given up."""
        rules, totals, ended = self.rules, extensions.totals, extensions.ended
        worst_kept = totals.min(1, keepdims=True) if rules.required else totals[:, -1:]
        retiring = ended >= worst_kept
        if self.length < rules.min_length:
            retiring[:] = False
        if rules.extras.min_lengths is not None:
            retiring[self.length < rules.extras.min_lengths[self.lines]] = False
        if self.length in self._limits:
            at_limit = rules.max_lengths[self.lines] == self.length
            retiring[at_limit], totals[at_limit] = True, -np.inf
            if not rules.required:  # A source must have a result, even if the model would end none of its branches.
                stuck = at_limit & (ended.max(1) == -np.inf) & (finished.to_beat[self.lines] == -np.inf)
                ended[stuck] = self.totals[stuck]
        return retiring

    def advance(self, extensions: _Extensions, searching: np.ndarray | None) -> Ids:
        """Moves on to the chosen branches of the sources that are `searching`, or of all. Gives their parents' rows."""
        scores, ids, chosen, totals, ended = extensions
        if searching is not None and np.count_nonzero(searching) < len(searching):
            self.lines, chosen, totals = self.lines[searching], chosen[searching], totals[searching]
        columns = scores.size // ended.size
        parents = chosen // columns
        self.tokens = (chosen % columns if ids is None else ids.take(chosen)).ravel()
        self.written = np.concatenate((self.written.take(parents.ravel(), 0), self.tokens[:, None]), 1)
        self.totals = totals
        self.length += 1
        return parents


class _Finished:
    """Each source's best finished branches."""

    def __init__(self, rules: Rules, sources: int, n_best: int, length_penalty: float) -> None:
        self.rules, self.n_best, self.length_penalty = rules, n_best, length_penalty
        self.hypotheses: list[list[Hypothesis]] = [[] for _ in range(sources)]
        self.to_beat = np.full(sources, -np.inf)  # The `n_best`-th score.
        self._any = False
        self._divisors = (rules.usual_lengths + 1.0) ** length_penalty
        self._shortest_usual = min(rules.usual_lengths.tolist())

    def add(self, beams: _Beams, ended: Floats, retiring: np.ndarray) -> None:
        rows = retiring.ravel().nonzero()[0]
        if not len(rows):
            return
        self._any = True
        scale = (beams.length + 1) ** -self.length_penalty
        lines = beams.lines[rows // ended.shape[1]]
        for row, line, total in zip(rows.tolist(), lines.tolist(), ended.take(rows).tolist()):
            if total * scale > self.to_beat[line]:
                ending = [] if beams.length == self.rules.max_lengths[line] else [END]
                hypotheses = self.hypotheses[line]
                hypothesis = Hypothesis(total * scale, beams.written[row].tolist() + ending)
                bisect.insort(hypotheses, hypothesis, key=lambda each: -each.score)
                if len(hypotheses) >= self.n_best:
                    self.to_beat[line] = hypotheses[self.n_best - 1].score

    def can_be_beaten(self, beams: _Beams, totals: Floats) -> np.ndarray | None:
        """[G]: whether any of a source's next branches could still win. None while nothing has finished.

        A log-probability can only fall, so no branch can score more than it does now over the usual greatest length.
        Where a higher limit lets a branch pass that length, it goes on for as long as it would win by ending at once.
        """
        if not self._any:
            return None
        divisors = self._divisors
        if beams.length >= self._shortest_usual:
            divisors = (np.maximum(self.rules.usual_lengths, beams.length + 1) + 1.0) ** self.length_penalty
        best = totals.max(1) if self.rules.required else totals[:, 0]
        return best > (self.to_beat * divisors).take(beams.lines)


def _allocate(phrases: Phrases, extended: Floats, written: Ids, ended: Floats, beam: int) -> list[int]:
    """One source's next branches, as places in [K, V], shared out among the stages of meeting its phrases.

    This is dynamic beam allocation (Post and Vilar 2018). Branches with a phrase unmet are barred from ending.
    """
    size = extended.shape[1]
    best = best_columns(extended.reshape(1, -1), beam)[0].tolist()
    if not phrases:
        return best
    candidates, texts = set(best), written.tolist()
    for row, text in enumerate(texts):
        following = phrases.progress(text)[1]
        if following:
            ended[row] = -np.inf
        breaks = phrases.tokeniser.phrase_breaks
        following += [int(extended[row].argmax()), int(breaks[extended[row, breaks].argmax()])]
        candidates.update(row * size + token for token in following)
    stages: dict[int, list[int]] = {}  # By how many of the phrases' tokens a candidate has met.
    forbidden = []
    for place in sorted(candidates, key=lambda place: (-extended.flat[place], place)):
        if extended.flat[place] > -np.inf:
            met, _ = phrases.progress([*texts[place // size], place % size])
            stages.setdefault(met, []).append(place)
        else:
            forbidden.append(place)
    turns = itertools.zip_longest(*(stages[stage] for stage in sorted(stages, reverse=True)))
    return ([place for turn in turns for place in turn if place is not None] + forbidden)[: len(best)]


def _record(traces: list[list[TraceStep]], lines: Ids, extensions: _Extensions, retiring: np.ndarray) -> None:
    scores, ids, chosen, totals, ended = extensions
    span, size = scores.shape[1], chosen.shape[1]
    columns = span // ended.shape[1]

    def branches(places: list[int]) -> list[Branch]:
        return [
            Branch(place % span // columns, place % columns if ids is None else int(ids.flat[place]), total)
            for place, total in zip(places, scores.take(places).tolist())
            if total > -np.inf
        ]

    for group, (line, ranked) in enumerate(zip(lines, best_columns(scores, 2 * size))):
        kept = chosen[group][totals[group] > -np.inf].tolist()
        dropped = [place for place in (ranked + group * span).tolist() if place not in kept][:size]
        retired = np.flatnonzero(retiring[group] & (ended[group] > -np.inf)).tolist()
        finished = [Branch(row, END, float(ended[group, row])) for row in retired]
        traces[line].append(TraceStep(branches(kept), branches(dropped), finished))
