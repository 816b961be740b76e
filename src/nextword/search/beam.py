"""Beam search over a batch: keep the K best of all extensions, and retire a branch at the end symbol."""

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextword.search.phrases import Phrases
from nextword.search.protocol import Predictor, best_columns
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
) -> list[list[Hypothesis]]:
    """Each source's `n_best` hypotheses, best first. `prompt` begins with the start symbol.

    An extension by the end symbol retires if it beats the K-th branch that goes on, so its place is refilled.
    A log-probability can only fall, so no branch can score more than it does now over the greatest length
    allowed. A source's search stops when that bound is below its `n_best`-th finished score.
    """
    finished: list[list[Hypothesis]] = [[] for _ in sources]
    lines = np.arange(len(sources))
    state = model.start(sources, prompt[:-1])
    tokens, written = np.full(len(lines), prompt[-1], np.int64), np.zeros((len(lines), 0), np.int64)
    totals = np.zeros((len(lines), 1), np.float32)  # [G, K]
    to_beat = np.full(len(sources), -np.inf)
    stretch = (rules.max_lengths + 1.0) ** length_penalty
    last_steps, any_finished = set(rules.max_lengths.tolist()), False
    penalty = rules.penalty.copy()
    penalty[END] = -np.inf
    best = None if rules.need_every_token else beam * (2 if traces else 1) + len(rules.never) + 1
    for length in itertools.count():
        stop_if_abandoned()
        logprobs, ids, end, state = model.step(state, tokens, best)
        if ids is None:
            rules.restrict(logprobs, written, prompt)
            end, logprobs[:, END] = logprobs[:, END].copy(), -np.inf
        else:
            logprobs += penalty.take(ids)
        groups, width = totals.shape
        columns = logprobs.shape[1]
        logprobs += totals.reshape(-1, 1)
        extended, ended = logprobs.reshape(groups, -1), totals + end.reshape(groups, width)
        if rules.required:
            beams = zip(lines.tolist(), logprobs.reshape(groups, width, -1), np.split(written, groups), ended)
            chosen = np.array(
                [_allocate(rules.required[line], own, text, ends, beam) for line, own, text, ends in beams]
            )
        else:
            chosen = best_columns(extended, beam)
        if groups > 1:
            chosen = chosen + np.arange(0, extended.size, width * columns)[:, None]
        kept, rows = extended.take(chosen), chosen // columns
        tokens = chosen % columns if ids is None else ids.take(chosen)

        retiring = ended >= (kept.min(1, keepdims=True) if rules.required else kept[:, -1:])
        if length in last_steps:  # Here every branch must end, even one that the model would never end.
            at_limit = rules.max_lengths[lines] == length
            for group in np.flatnonzero(at_limit & (ended.max(1) == -np.inf) & (to_beat[lines] == -np.inf)):
                ended[group] = -np.inf if rules.required else totals[group]
            retiring[at_limit], kept[at_limit] = True, -np.inf
        elif length < rules.min_length:
            retiring[:] = False
        retired = retiring.ravel().nonzero()[0]
        if len(retired):
            any_finished, scale = True, (length + 1) ** -length_penalty
            for row, line, total in zip(
                retired.tolist(), lines[retired // width].tolist(), ended.take(retired).tolist()
            ):
                if total * scale > to_beat[line]:
                    ending = [] if length == rules.max_lengths[line] else [END]
                    hypothesis = Hypothesis(total * scale, written[row].tolist() + ending)
                    bisect.insort(finished[line], hypothesis, key=lambda each: -each.score)
                    if len(finished[line]) >= n_best:
                        del finished[line][n_best:]
                        to_beat[line] = finished[line][-1].score
        if traces:
            _record(traces, lines, extended, ids, chosen, kept, np.where(retiring, ended, -np.inf))

        if any_finished:
            going = (kept.max(1) if rules.required else kept[:, 0]) > (to_beat * stretch).take(lines)
            if (left := np.count_nonzero(going)) < groups:
                if not left:
                    break
                lines, kept, rows, tokens = lines[going], kept[going], rows[going], tokens[going]
        state, totals, tokens = model.select(state, rows), kept, tokens.ravel()
        written = np.concatenate((written.take(rows.ravel(), 0), tokens[:, None]), 1)
    return finished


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
        breaks = phrases.word_breaks
        following += [int(extended[row].argmax()), int(breaks[extended[row, breaks].argmax()])]
        candidates.update(row * size + token for token in following)
    stages: dict[int, list[int]] = {}
    for place in sorted(candidates, key=lambda place: (-extended.flat[place], place)):
        alive = extended.flat[place] > -np.inf
        stages.setdefault(phrases.progress([*texts[place // size], place % size])[0] if alive else -1, []).append(place)
    dead = stages.pop(-1, [])
    turns = itertools.zip_longest(*(stages[stage] for stage in sorted(stages, reverse=True)))
    return ([place for turn in turns for place in turn if place is not None] + dead)[: len(best)]


def _record(
    traces: list[list[TraceStep]],
    lines: Ids,
    extended: Floats,
    ids: Ids | None,
    chosen: Ids,
    kept: Floats,
    ended: Floats,
) -> None:
    span = extended.shape[1]
    columns = span // ended.shape[1]

    def branches(places: list[int]) -> list[Branch]:
        return [
            Branch(place % span // columns, place % columns if ids is None else int(ids.flat[place]), total)
            for place, total in zip(places, extended.take(places).tolist())
            if total > -np.inf
        ]

    for group, (line, ranked) in enumerate(zip(lines, best_columns(extended, 2 * chosen.shape[1]))):
        going = chosen[group][kept[group] > -np.inf].tolist()
        dropped = [place for place in (ranked + group * span).tolist() if place not in going][: chosen.shape[1]]
        done = [Branch(row, END, total) for row, total in enumerate(ended[group].tolist()) if total > -np.inf]
        traces[line].append(TraceStep(branches(going), branches(dropped), done))
