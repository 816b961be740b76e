"""A language model of any family, with strings in and out."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, TypeVar, Unpack, overload

import numpy as np

from nextword import limits
from nextword.errors import NextwordError
from nextword.formats.blocks import text_blocks
from nextword.formats.chunks import batched, join_lines, one_line, split_lines
from nextword.formats.lines import Text, name_of, read_chunks
from nextword.metrics.perplexity import Perplexity, measure
from nextword.models.base import Model
from nextword.models.decoding import Search, SearchKeywords, Trace, outputs_of, without_end
from nextword.models.inputs import as_text, is_list_of_strings
from nextword.models.results import Candidate, Candidates, Output, Results, Score
from nextword.models.scoring import Passage, Scored, passage_of
from nextword.models.unknown import notice_many_unknown, notice_unseen
from nextword.options import check_count
from nextword.search.protocol import NOTHING
from nextword.search.words import WordReader
from nextword.storage.manifest import LanguageManifest
from nextword.text.spaces import SPACE, nfc, split_words
from nextword.text.streaming import stream_text
from nextword.text.tokens import END, START, UNKNOWN, UNKNOWN_WORD, Floats, Ids, line_starts, split_ids
from nextword.threads import map_threads

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_SAMPLE_ROWS = 64  # That are drawn in one batch.
_REMEMBERED_TOKENS = 1024  # Of the lines that it has written, when it writes the next.


class LanguageModel(Model):
    noun = "a language model"
    manifest: LanguageManifest
    steps_repay_threads: ClassVar[bool] = True

    @property
    def stream(self) -> bool:
        """Whether state carries from line to line."""
        return self.manifest.stream

    @property
    def line_limit(self) -> int:
        return limits.line_bytes(self.stream)

    @cached_property
    def _reader(self) -> WordReader:
        return WordReader(self.predictor, self.tokeniser)

    def encode_prompt(self, text: str) -> Ids:
        """What `generate` reads before it writes: the start symbol, and the prompt's ids."""
        return self._prompt(text, keep_space=not self.tokeniser.leading_space)

    def _prompt(self, text: str, keep_space: bool = False) -> Ids:
        """Only running text remembers the lines before the last."""
        *earlier, last = split_lines(join_lines([self.tokeniser.as_read(text)], self.line_limit))
        if not self.stream:
            earlier, last = [], last.lstrip(SPACE)
        notice_unseen(self.tokeniser, [*earlier, last])
        ids = self.tokeniser.encode_exactly([last if keep_space else last.rstrip(SPACE)])[:-1]
        return np.concatenate([[START], self.tokeniser.encode(earlier, True) if earlier else NOTHING, ids])

    def _for_each(self, items: Iterable[Item], answer: Callable[[Item], Answer]) -> list[Answer]:
        return map_threads(answer, list(items), self.threads if self.steps_repay_threads else 1)

    @overload
    def predict(self, prompt: str = "", top: int = 10, partial: bool = False) -> Candidates: ...
    @overload
    def predict(self, prompt: list[str], top: int = 10, partial: bool = False) -> list[Candidates]: ...
    def predict(
        self, prompt: str | list[str] = "", top: int = 10, partial: bool = False
    ) -> Candidates | list[Candidates]:
        """The likeliest next words. With `partial`, the likeliest words that the prompt's last one begins."""
        if not isinstance(prompt, str):
            return Results(self._for_each(prompt, lambda each: self.predict(each, top, partial)))
        check_count("top", top, limits.SAMPLES)
        prompt, typed = self.tokeniser.as_read(prompt), ""
        if partial and self.tokeniser.spaced and prompt[-1:] not in SPACE:
            typed = split_words(prompt)[-1]
            prompt = prompt.removesuffix(typed)
        return Candidates(Candidate(*each) for each in self._reader.next_words(self._prompt(prompt), top, typed))

    @overload
    def generate(
        self, prompt: str = "", n: None = None, lines: int = 1, trace: bool = False, **options: Unpack[SearchKeywords]
    ) -> Output: ...
    @overload
    def generate(
        self, prompt: str = "", n: int = ..., lines: int = 1, trace: bool = False, **options: Unpack[SearchKeywords]
    ) -> list[Output]: ...
    @overload
    def generate(
        self, prompt: list[str], n: None = None, lines: int = 1, trace: bool = False, **options: Unpack[SearchKeywords]
    ) -> list[Output]: ...
    @overload
    def generate(
        self, prompt: list[str], n: int, lines: int = 1, trace: bool = False, **options: Unpack[SearchKeywords]
    ) -> list[list[Output]]: ...
    def generate(
        self,
        prompt: str | list[str] = "",
        n: int | None = None,
        lines: int = 1,
        trace: bool = False,
        **options: Unpack[SearchKeywords],
    ) -> Output | list[Output] | list[list[Output]]:
        """The prompt, continued to the end of its line: an `Output`, or a list of `n`.

        It samples, unless `beam` is given. A model of running text can go on for several `lines`.
        """
        search = Search(self, options, check_count("n", 1 if n is None else n, limits.SAMPLES), trace)
        if trace and not search.beam:
            raise NextwordError("--trace shows a beam search, so it cannot go with sampling.")
        if isinstance(prompt, str):
            outputs = self._continuations(search, prompt, lines, trace)
            return outputs[0] if n is None else outputs
        several = self._for_each(prompt, lambda each: self._continuations(search, each, lines, trace))
        return [outputs[0] for outputs in several] if n is None else several

    def _continuations(self, search: Search, prompt: str, lines: int, trace: bool) -> list[Output]:
        ids, traces = self.encode_prompt(prompt), [Trace()] if trace else None
        written = self._write(search, ids, lines, traces)
        texts = [self._continued(prompt, ids, without_end(tokens)) for tokens in written]
        outputs = outputs_of(self.tokeniser, search.scorer, texts, written, before=ids[1:].tolist(), stream=self.stream)
        outputs[0].trace = traces[0] if traces else None
        return Results(outputs)

    def _write(self, search: Search, prompt: Ids, lines: int, traces: list[Trace] | None) -> list[list[int]]:
        numbers, lengths = range(search.outputs), [self.manifest.longest_line]
        if lines != 1:
            return [list(self._tokens(search, prompt, lines, number)) for number in numbers]
        if search.beam > 1 or search.options.require or traces:
            check_count("n", search.outputs, limits.BEAM)
            return search.best([NOTHING], prompt, lengths, [search.options.require], traces)[0]
        batches = [numbers[first : first + _SAMPLE_ROWS] for first in numbers[::_SAMPLE_ROWS]]
        drawn = map_threads(lambda batch: search.draw([NOTHING], prompt, lengths, batch)[0], batches, self.threads)
        return list(chain.from_iterable(drawn))

    def _continued(self, prompt: str, ids: Ids, written: list[int]) -> str:
        """The prompt as it was typed, unknown words and all, and then what was written."""
        if ids[-1] == START:
            added = self.tokeniser.decode(written)
        else:  # After another token, the first keeps the space before it.
            added = self.tokeniser.decode([UNKNOWN, *written]).removeprefix(UNKNOWN_WORD)
        return nfc(self.shown_prompt(prompt) + self.tokeniser.as_written(added))

    def shown_prompt(self, prompt: str) -> str:
        """The prompt as it stands before its continuation, whose first token may bring its own space."""
        if not self.tokeniser.leading_space:
            return prompt
        return prompt[: len(self.tokeniser.as_read(prompt).rstrip(" \t"))]

    def _tokens(self, search: Search, prompt: Ids, lines: int, number: int) -> Iterator[int]:
        check_count("lines", lines, limits.SAMPLES)
        if search.beam > 1 or search.options.require:
            raise NextwordError("Beam search writes one whole line, so it cannot stream or take --lines.")
        if lines > 1 and not self.stream:
            raise NextwordError("--lines is for a model trained with --stream. For more samples give -n.")
        for line in range(lines):
            written = []
            for token in search.steps(NOTHING, prompt, self.manifest.longest_line, number + line * limits.SAMPLES):
                written.append(token)
                yield token
            if written[-1] != END and line + 1 < lines:
                written.append(END)
                yield END
            prompt = np.concatenate([prompt[-_REMEMBERED_TOKENS:], written])

    def generate_tokens(
        self, prompt: Ids, lines: int = 1, number: int = 0, **options: Unpack[SearchKeywords]
    ) -> Iterator[int]:
        """The ids that `generate` draws for its sample of this `number`, after those of `encode_prompt`."""
        return self._tokens(Search(self, options, 1, False), prompt, lines, number)

    def generate_stream(self, prompt: str = "", lines: int = 1, **options: Unpack[SearchKeywords]) -> Iterator[str]:
        """What `generate` would add to the prompt, a piece at a time, as it is drawn."""
        ids = self.encode_prompt(prompt)
        yield from stream_text(self.tokeniser, self.generate_tokens(ids, lines, **options), ids[-1])

    def _encode(self, chunk: bytes) -> Ids:
        return self.tokeniser.encode(split_lines(chunk), self.stream, self.threads)

    def _scored(self, passages: Iterable[Passage], start: bool) -> Iterator[Scored]:
        if not start:
            raise NextwordError("Only an n-gram model can score without the start symbol.")
        carried = None
        for chunk, firsts, block in passages:
            ids = self._encode(chunk)
            if not self.stream:
                logprobs = self.predictor.score_lines(ids)
            elif firsts is None:
                logprobs, carried = self.predictor.score_stream(ids, carried)
            else:
                records = np.split(ids, line_starts(ids)[firsts[1:]])
                logprobs = np.concatenate(self._for_each(records, lambda own: self.predictor.score_stream(own)[0]))
            yield Scored(chunk, ids, logprobs, firsts, block)

    def _noticing_unknown(self, parts: Iterable[Scored]) -> Iterator[Scored]:
        noticed = False
        for scored in parts:
            noticed = noticed or notice_many_unknown(self.tokeniser, scored.chunk, scored.ids)
            yield scored

    def score_passages(
        self, passages: Iterable[Passage], words: bool = False, start: bool = True, end: bool = True
    ) -> Iterator[Scored]:
        """Scores lines as they come, in constant memory. Running text goes on from one passage to the next."""
        state = None
        for scored in self._noticing_unknown(self._scored(passages, start)):
            scored.with_end = end
            if words:
                breaks, state = self._break_logprobs(scored, state)
                scored.add_words(self._reader, split_lines(scored.chunk), breaks)
            yield scored

    def _break_logprobs(self, scored: Scored, state: Any) -> tuple[list[Floats] | None, Any]:
        if self._reader.tokens_are_words:
            return None, None
        if not self.stream or scored.firsts is None:
            return self._reader.break_logprobs(split_ids(scored.ids), self.stream, state)
        records = np.split(scored.ids, scored.bounds[1:-1])
        return [line for ids in records for line in self._reader.break_logprobs(split_ids(ids), True, None)[0]], None

    @overload
    def score(self, lines: str, words: bool = False, start: bool = True, end: bool = True) -> Score: ...  # type: ignore[overload-overlap]
    @overload
    def score(self, lines: Text, words: bool = False, start: bool = True, end: bool = True) -> list[Score]: ...
    def score(self, lines: Text, words: bool = False, start: bool = True, end: bool = True) -> Score | list[Score]:
        """Each line's log-probability, and with `words` each word's surprisal. A record has one, of all its lines."""
        if isinstance(lines, str):
            return self.score([lines], words, start, end)[0]
        passages: Iterable[Passage]
        if is_list_of_strings(lines):
            passages = [
                Passage(join_lines(list(map(one_line, part)), self.line_limit)) for part in batched(lines, 4096)
            ]
        else:
            blocks = text_blocks(as_text(lines), self.line_limit)
            passages = (passage_of(block, self.stream, lines_apart=False) for block in blocks if block)
        return Results(chain.from_iterable(each.scores() for each in self.score_passages(passages, words, start, end)))

    def evaluate(
        self, text: Text, encoding: str = "utf-8", field: str | None = None, sentences: bool = False
    ) -> Perplexity:
        """Perplexity and bits per byte. Blank lines count only in running text."""
        chunks = read_chunks(as_text(text, encoding=encoding, field=field, sentences=sentences), self.line_limit)
        parts = self._noticing_unknown(self._scored(map(Passage, chunks), True))
        return measure(((each.chunk, each.ids, each.logprobs) for each in parts), self.stream, name_of(text))
