"""A translator's results for lines, put together from those for their sentences."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nextword.errors import log, plural
from nextword.models.decoding import Search, outputs_of
from nextword.models.drafts import CUT_OFF, Draft
from nextword.models.results import Output
from nextword.models.scoring import Scored
from nextword.pipeline.alignment import character_tokens, character_weights, diagonal
from nextword.pipeline.checks import AT_LIMIT
from nextword.pipeline.pairs import SentencePair
from nextword.pipeline.sentence import Line, Sentence
from nextword.pipeline.spans import MARKERS, TAG_MARKERS
from nextword.pipeline.writing import write
from nextword.text.tokens import Floats, Ids, Tokeniser

_NAMED_LINES = 20


@dataclass(frozen=True)
class LineWriter:
    search: Search
    source_tokeniser: Tokeniser
    attend: Callable[[Ids, Ids], Floats | None]  # The net's attention, from a source's ids and a target's.

    def outputs(self, lines: list[Line], drafts: list[list[Draft]], n_best: bool, attention: bool) -> list[Output]:
        """`drafts` are those of every sentence. A line's second best output is that of each of its sentences."""
        every = iter(self._sentence_outputs([draft for own in drafts for draft in own]))
        ranked = [list(itertools.islice(every, len(own))) for own in drafts]
        for (best, *_), (draft, *_) in zip(ranked, drafts):
            best.trace = draft.trace
            if attention and best.ids:
                best.attention = self.attend(draft.source, np.array(best.ids))
                copied = _copied(self.source_tokeniser, draft.sentence)
                best.source_tokens = [copied.get(token) or self.source_tokeniser.label(token) for token in draft.source]
        results, sentences = [], iter(ranked)
        for line in lines:
            own = list(itertools.islice(sentences, len(line.sentences)))
            ranks = range(max(map(len, own), default=1))
            versions = [self._joined(line, [each[min(rank, len(each) - 1)] for each in own]) for rank in ranks]
            if n_best:  # Samples may repeat. Where drafts were mended, two may have become one.
                versions[0].alternatives = versions if self.search.options.samples else list(dict.fromkeys(versions))
            results.append(versions[0])
        return results

    def _sentence_outputs(self, drafts: list[Draft]) -> list[Output]:
        tokeniser = self.search.tokeniser
        texts = [
            write(draft.sentence, draft.text, draft.copies, partial(self._weights, draft), tokeniser.spaced)
            for draft in drafts
        ]
        ids, sources = [draft.ids for draft in drafts], [draft.source for draft in drafts]
        outputs = outputs_of(tokeniser, self.search.scorer, texts, ids, sources)
        for output, draft in zip(outputs, drafts):
            output.is_checked, output.warnings = True, draft.warnings
            output.copied = _copied(tokeniser, draft.sentence)
        return outputs

    def _weights(self, draft: Draft) -> Floats:
        attention = self.attend(draft.source, np.array(draft.ids)) if draft.text else None
        if attention is None:
            return diagonal(draft.sentence.text, draft.text)
        source_tokens = character_tokens(self.source_tokeniser, draft.source.tolist(), draft.sentence.text)
        output_tokens = character_tokens(self.search.tokeniser, draft.ids, draft.text)
        return character_weights(attention, draft.sentence.text, source_tokens, output_tokens)

    def _joined(self, line: Line, sentences: list[Output]) -> Output:
        tokeniser = self.search.tokeniser
        space = None if tokeniser.spaced == self.source_tokeniser.spaced else " " * tokeniser.spaced
        text = line.joined([each.text for each in sentences], space)
        if len(sentences) == 1:
            sentences[0].text = text
            return sentences[0]

        def logprobs() -> Floats:
            return np.concatenate([np.zeros(0, np.float32), *(each.token_logprobs for each in sentences)])

        output = Output(text, [token for each in sentences for token in each.ids], tokeniser, logprobs)
        output.sentences, output.is_checked = sentences, True
        output.warnings = list(dict.fromkeys(warning for each in sentences for warning in each.warnings))
        if traces := [each.trace for each in sentences if each.trace is not None]:
            output.trace = [step for trace in traces for step in trace]
        if maps := [each.attention for each in sentences if each.attention is not None]:
            output.attention = _block_diagonal(maps)
            output.source_tokens = [token for each in sentences for token in each.source_tokens or ()]
        return output


def _copied(tokeniser: Tokeniser, sentence: Sentence) -> dict[int, str]:
    if not sentence.spans:
        return {}
    hidden = [span for span in reversed(sentence.spans) if span.stand_in and span.stand_in in MARKERS + TAG_MARKERS]
    return {int(tokeniser.encode([span.stand_in])[-2]): span.text for span in hidden}


def _block_diagonal(blocks: list[Floats]) -> Floats:
    whole = np.zeros(np.sum([block.shape for block in blocks], 0), np.float32)
    row = column = 0
    for block in blocks:
        whole[row : row + block.shape[0], column : column + block.shape[1]] = block
        row, column = row + block.shape[0], column + block.shape[1]
    return whole


def line_scores(scored: Scored, lines: list[list[SentencePair]]) -> Scored:
    """From the scores of sentences. A line keeps one end symbol: the others count with the tokens after them."""
    words = None
    if scored.words is not None:
        every = iter(scored.words)
        words = [
            [each._replace(word=pair.unmarked(each.word)) for pair in line for each in next(every)] for line in lines
        ]
    last_sentences = np.cumsum([len(line) for line in lines]) - 1
    inner_ends = np.delete(scored.starts[1:] - 1, last_sentences)
    logprobs = scored.logprobs.copy()
    logprobs[inner_ends + 1] += logprobs[inner_ends]
    return replace(scored, ids=np.delete(scored.ids, inner_ends), logprobs=np.delete(logprobs, inner_ends), words=words)


def notice_warnings(outputs: Sequence[Output], first_line: int, at_limit: bool) -> None:
    """Names the lines that failed a check. `at_limit` is whether reaching the length limit is news."""
    stopped, doubtful = [], []
    for number, output in enumerate(outputs, first_line):
        if at_limit and AT_LIMIT in output.warnings:
            stopped.append(f"{number:,}")
        others = []
        for warning in output.warnings:
            if warning.endswith(CUT_OFF):
                log.warning(f"Line {number:,} {warning}. Split it into sentences.")
            elif warning != AT_LIMIT:
                others.append(warning)
        if others:
            doubtful.append(f"{number:,} ({'; '.join(others[:3])})")
    for lines, news in (stopped, f"{AT_LIMIT} (--max-length)"), (doubtful, "may be wrong"):
        if lines:
            named = ", ".join(lines[:_NAMED_LINES]) + (", ..." if len(lines) > _NAMED_LINES else "")
            log.warning(f"{plural(len(lines), 'translation')} {news}: line {named}.")
