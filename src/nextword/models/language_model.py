"""A language model, with strings in and out."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any, overload

import numpy as np

from nextword import limits
from nextword.errors import NextwordError
from nextword.formats.lines import (
    Text,
    TextFile,
    batched,
    in_encoding,
    join_lines,
    name_of,
    one_line,
    read_chunks,
    split_lines,
)
from nextword.metrics.perplexity import Perplexity, measure
from nextword.models.base import Model
from nextword.models.decoding import Search, combined, fused, notice_unseen, outputs_of, without_end
from nextword.models.results import Candidate, Candidates, Results, Score
from nextword.models.scoring import Scored
from nextword.options import LM_WEIGHT, DecodeOptions, Hardware, check_count
from nextword.search.beam import TraceStep
from nextword.search.protocol import NOTHING
from nextword.search.words import WordReader
from nextword.storage.folder import Saved
from nextword.text.spaces import SPACE, nfc, split_words
from nextword.text.tokens import END, UNKNOWN, UNKNOWN_WORD, Floats, Ids, split_ids
from nextword.threads import map_threads

_SAMPLE_ROWS = 64


class LanguageModel(Model):
    def __init__(self, saved: Saved, hardware: Hardware | None = None) -> None:
        super().__init__(saved, hardware)
        self.stream = bool(self.settings["stream"])  # Whether state carries from line to line.
        self.line_limit = limits.line_bytes(self.stream)
        self._longest_line = int(self.settings["longest_line"])

    @cached_property
    def _reader(self) -> WordReader:
        return WordReader(self.predictor, self.tokeniser)

    def encode_prompt(self, text: str) -> Ids:
        """What `generate` reads before it writes: the start symbol, and the prompt's ids."""
        return self._prompt(text, keep_space=not self.tokeniser.leading_space)

    def _prompt(self, text: str, keep_space: bool = False) -> Ids:
        """Only running text remembers the lines before the last."""
        *earlier, last = split_lines(join_lines([text], self.line_limit))
        if not self.stream:
            earlier, last = [], last.lstrip(SPACE)
        notice_unseen(self.tokeniser, [*earlier, last])
        ids = self.tokeniser.encode_exactly([last if keep_space else last.rstrip(SPACE)])[:-1]
        return np.concatenate([[END], self.tokeniser.encode(earlier, True) if earlier else NOTHING, ids])

    def _for_each(self, prompts: Iterable[str], answer: Callable[[str], Any]) -> list[Any]:
        threads = self.threads if "net" in self.settings else 1  # A count model's step is too short to share.
        return map_threads(answer, list(prompts), threads)

    @overload
    def predict(self, prompt: str = "", top: int = 10, partial: bool = False) -> Candidates: ...
    @overload
    def predict(self, prompt: list[str], top: int = 10, partial: bool = False) -> list[Candidates]: ...
    def predict(self, prompt: Any = "", top: int = 10, partial: bool = False) -> Any:
        """The likeliest next words. With `partial`, the likeliest words that the prompt's last one begins."""
        if not isinstance(prompt, str):
            return Results(self._for_each(prompt, lambda each: self.predict(each, top, partial)))
        check_count("top", top, limits.SAMPLES)
        typed = ""
        if partial and self.tokeniser.spaced and prompt[-1:] not in SPACE:
            typed = split_words(prompt)[-1]
            prompt = prompt.removesuffix(typed)
        return Candidates(Candidate(*each) for each in self._reader.next_words(self._prompt(prompt), top, typed))

    def _search(self, options: dict[str, Any], count: int = 1, trace: bool = False) -> Search:
        predictor = combined(self, options.pop("ensemble", ()))
        predictor = fused(predictor, self, options.pop("lm", None), options.pop("lm_weight", LM_WEIGHT))
        chosen = DecodeOptions.of(options)
        if trace and chosen.samples:
            raise NextwordError("--trace shows a beam search, so it cannot go with sampling.")
        beam = 0 if chosen.samples else chosen.beam or (5 if chosen.require or trace else 0)
        return Search(self, predictor, chosen, max(beam, count) if beam > 1 else beam, chosen.min_length or 0)

    def _continued(self, prompt: str, ids: Ids, written: list[int]) -> str:
        """The prompt as it was typed, unknown words and all, and then what was written."""
        if self.tokeniser.leading_space:
            prompt = prompt.rstrip(" \t")
        if ids[-1] == END:
            return nfc(prompt + self.tokeniser.decode(written))
        return nfc(prompt + self.tokeniser.decode([UNKNOWN, *written]).removeprefix(UNKNOWN_WORD))

    def generate(
        self, prompt: Any = "", n: int | None = None, lines: int = 1, trace: bool = False, **options: Any
    ) -> Any:
        """The prompt, continued to the end of its line: an `Output`, or a list of `n`.

        It samples, unless `beam` is given. `options` are those of `DecodeOptions`, with `ensemble`, `lm` and
        `lm_weight`. A model of running text can go on for several `lines`.
        """
        if not isinstance(prompt, str):
            return self._for_each(prompt, lambda each: self.generate(each, n, lines, trace, **options))
        count = check_count("n", 1 if n is None else n, limits.SAMPLES)
        scorer = combined(self, options.get("ensemble", ()))
        search, ids = self._search(options, count, trace), self.encode_prompt(prompt)
        most, traces = [self._longest_line], list[list[TraceStep]]([[]]) if trace else None
        if lines != 1:
            written = [list(self._tokens(search, ids, lines, number)) for number in range(count)]
        elif search.beam > 1 or search.options.require or trace:
            check_count("n", count, limits.BEAM)
            (written,) = search.run([NOTHING], ids, most, [search.options.require], count, traces)
        else:

            def draw(first: int) -> list[list[int]]:
                return search.run([NOTHING], ids, most, count=min(_SAMPLE_ROWS, count - first), first_number=first)[0]

            written = [each for part in map_threads(draw, range(0, count, _SAMPLE_ROWS), self.threads) for each in part]
        texts = [self._continued(prompt, ids, without_end(tokens)) for tokens in written]
        outputs = outputs_of(self.tokeniser, scorer, texts, written, before=ids[1:].tolist(), stream=self.stream)
        outputs[0].trace = traces[0] if traces else None
        return outputs[0] if n is None else Results(outputs)

    def _tokens(self, search: Search, prompt: Ids, lines: int, number: int) -> Iterator[int]:
        check_count("lines", lines, limits.SAMPLES)
        if search.beam > 1 or search.options.require:
            raise NextwordError("Beam search writes one whole line, so it cannot stream or take --lines.")
        if lines > 1 and not self.stream:
            raise NextwordError("--lines is for a model trained with --stream. For more samples give -n.")
        for line in range(lines):
            written = []
            for token in search.steps(NOTHING, prompt, self._longest_line, number + line * limits.SAMPLES):
                written.append(token)
                yield token
            if written[-1] != END and line + 1 < lines:
                written.append(END)
                yield END
            prompt = np.concatenate([prompt[-1024:], written])

    def generate_tokens(self, prompt: Ids, lines: int = 1, number: int = 0, **options: Any) -> Iterator[int]:
        """The ids that `generate` draws for its sample of this `number`, after those of `encode_prompt`."""
        return self._tokens(self._search(options), prompt, lines, number)

    def generate_stream(self, prompt: str = "", lines: int = 1, **options: Any) -> Iterator[str]:
        """What `generate` would add to the prompt, a piece at a time, as it is drawn."""
        ids = self.encode_prompt(prompt)
        held, spell = "", self.tokeniser.speller(ids[-1])
        for token in self.generate_tokens(ids, lines, **options):
            held = nfc(held + spell(token))
            if len(held) > 1:  # The last character waits, as an accent may join it.
                yield held[:-1]
                held = held[-1]
        if rest := (held + spell(END))[:-1].removesuffix("\n"):
            yield rest

    def _encode(self, chunk: bytes) -> Ids:
        return self.tokeniser.encode(split_lines(chunk), self.stream, self.threads)

    def _scored(self, chunks: Iterable[bytes], start: bool) -> Iterator[Scored]:
        if not start:
            raise NextwordError("Only an n-gram model can score without the start symbol.")
        carried = None
        for chunk in chunks:
            ids = self._encode(chunk)
            if self.stream:
                logprobs, carried = self.predictor.score_stream(ids, carried)
            yield Scored(chunk, ids, logprobs if self.stream else self.predictor.score_lines(ids))

    def score_chunks(
        self, chunks: Iterable[bytes], words: bool = False, start: bool = True, end: bool = True
    ) -> Iterator[Scored]:
        """Scores chunks of UTF-8 lines as they come, in constant memory."""
        state = None
        for scored in self._scored(chunks, start):
            scored.with_end = end
            if words:
                breaks: list[Floats] | None = None
                if not self._reader.tokens_are_words:
                    breaks, state = self._reader.break_logprobs(split_ids(scored.ids), self.stream, state)
                scored.add_words(self._reader, split_lines(scored.chunk), breaks)
            yield scored

    @overload
    def score(self, lines: str, words: bool = False, start: bool = True, end: bool = True) -> Score: ...  # type: ignore[overload-overlap]
    @overload
    def score(self, lines: Text, words: bool = False, start: bool = True, end: bool = True) -> list[Score]: ...
    def score(self, lines: Any, words: bool = False, start: bool = True, end: bool = True) -> Any:
        """Each line's log-probability, and with `words` each word's surprisal. `lines` may be a `Path`."""
        if isinstance(lines, str):
            return self.score([lines], words, start, end)[0]
        chunks: Iterable[bytes]
        if isinstance(lines, os.PathLike | TextFile):
            chunks = read_chunks(lines, self.line_limit)
        else:
            chunks = [join_lines(list(map(one_line, part)), self.line_limit) for part in batched(lines, 4096)]
        return Results(chain.from_iterable(each.scores() for each in self.score_chunks(chunks, words, start, end)))

    def evaluate(self, text: Text, encoding: str = "utf-8") -> Perplexity:
        """Perplexity and bits per byte. Blank lines count only in running text."""
        chunks = read_chunks(in_encoding(text, encoding), self.line_limit)
        parts = ((each.chunk, each.ids, each.logprobs) for each in self._scored(chunks, True))
        return measure(parts, self.stream, name_of(text))

    def hidden_states(self, text: str) -> Floats:
        """[1 + tokens, H]: the vector h after the start symbol, and after each token of the text."""
        return self.net.on_cpu.hidden_states([self.tokeniser.encode([one_line(text)])], [NOTHING])
