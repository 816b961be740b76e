"""The search for each sentence's translation: a first draft, its checks, and a second search if it fails them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextword import limits
from nextword.models.batching import source_batches
from nextword.models.decoding import Search, Trace, without_end
from nextword.pipeline.checks import (
    AT_LIMIT,
    LOOP,
    NO_COPIES,
    TOO_LONG,
    TOO_SHORT,
    Copies,
    find_copies,
    loops,
    usual_lengths,
)
from nextword.pipeline.reading import Reader
from nextword.pipeline.sentence import Sentence, with_tags_after_spaces
from nextword.pipeline.spans import MARKERS, TERM
from nextword.search.phrases import holds
from nextword.search.protocol import Predictor
from nextword.search.rules import BeamExtras, Quotas
from nextword.storage.manifest import OutputLength
from nextword.text.spaces import nfc
from nextword.text.tokens import END, START, Ids, Tokeniser, split_ids
from nextword.threads import map_threads

CUT_OFF = f"only the first {limits.SOURCE_TOKENS:,} are read"
_LINES, _BRANCHES = 160, 400  # The most in a batch, on the fast path. Otherwise half as many.
_LONGEST_SECOND_SEARCH = 200  # Tokens of the source. A search under constraints is slow.
_NO_REPEAT = 3  # Tokens, in the second search for an output that loops.


class Request(NamedTuple):
    sentence: Sentence
    prefix: tuple[int, ...] = ()
    required: Sequence[str] = ()
    min_length: int = 0

    def showing_tags(self, reader: Reader) -> "Request":
        return self._replace(sentence=self.sentence.showing_tags(reader.tags)) if self.sentence.marks else self


class Draft(NamedTuple):
    sentence: Sentence  # As the net read it.
    source: Ids
    ids: list[int]
    text: str
    copies: Copies
    faults: list[str]  # Those that are not about spans.
    trace: Trace | None

    @property
    def is_plain(self) -> bool:
        """As most are: no span, and no fault."""
        return self.copies is NO_COPIES and not self.faults

    @property
    def warnings(self) -> list[str]:
        """A glossary's term is meant to take the place of what the net wrote."""
        if self.copies is NO_COPIES:
            return self.faults
        lost = [span for span in self.copies.lost if span.kind != TERM or span.stand_in]
        return self.copies._replace(lost=lost).warnings + self.faults


@dataclass(frozen=True)
class Drafter:
    """One call's searches. Without a `reader`, only an output's length limit is checked."""

    search: Search
    fast: Predictor | None  # For the first search, if its options allow the speed-ups.
    source_tokeniser: Tokeniser
    reader: Reader | None
    length: OutputLength
    traces: bool
    threads: int

    def drafts(self, requests: Sequence[Request]) -> list[list[Draft]]:
        """For each request, its drafts, best first."""
        reader, search = self.reader, self.search.on(self.fast) if self.fast else self.search
        if not reader:
            return self._write(search, requests)
        lifted = [each._replace(sentence=reader.first_reading(each.sentence)) for each in requests]
        drafts = self._write(search, [each.showing_tags(reader) for each in lifted])
        if broken := [row for row, own in enumerate(drafts) if not own]:  # Their tags are placed by attention instead.
            for row, found in zip(broken, self._write(search, [lifted[row] for row in broken])):
                drafts[row] = found
        if self.search.options.samples:
            return drafts
        groups: dict[tuple[bool, bool], list[tuple[int, Request]]] = {}
        for row, (request, (draft, *_)) in enumerate(zip(requests, drafts)):
            if self._may_improve(draft) and len(draft.source) <= _LONGEST_SECOND_SEARCH:
                second = self._second(request, draft, reader)
                ran_on = not {LOOP, AT_LIMIT, TOO_LONG}.isdisjoint(draft.faults)
                groups.setdefault((bool(second.required), ran_on), []).append((row, second))
        for (requires, ran_on), group in groups.items():
            rows, seconds = zip(*group)
            # The fast graphs score too few tokens to be sure of a required one.
            constrained = (self.search if requires else search).constrained(_NO_REPEAT if ran_on else None)
            for row, found in zip(rows, self._write(constrained, seconds)):
                if found and _fault_count(found[0]) < _fault_count(drafts[row][0]):
                    drafts[row] = found[: self.search.outputs]
        return drafts

    def require_in_one(self, phrase: str, rows: range, requests: list[Request], drafts: list[list[Draft]]) -> None:
        """Sees that one of these sentences' drafts holds the phrase: that whose probability suffers least from it."""
        texts = [[drafts[row][0].text, *(span.text for span in requests[row].sentence.spans)] for row in rows]
        if holding := [row for row, own in zip(rows, texts) if holds(" ".join(own), nfc(phrase))]:
            rows = range(holding[0], holding[0] + 1)
            if not holds(drafts[rows[0]][0].text, nfc(phrase)):
                return
        stricter = [requests[row]._replace(required=[*requests[row].required, phrase]) for row in rows]
        found = self.drafts(stricter)
        gains = [self._logprob(new[0]) - self._logprob(drafts[row][0]) for row, new in zip(rows, found)]
        best = int(np.argmax(gains))
        requests[rows[best]], drafts[rows[best]] = stricter[best], found[best]

    def _logprob(self, draft: Draft) -> float:
        return float(self.search.scorer.score_lines(np.array([*without_end(draft.ids), END]), [draft.source]).sum())

    def _may_improve(self, draft: Draft) -> bool:
        """Without markers, a lost term is best put in the place of what the net wrote."""
        if draft.is_plain or (self.search.options.max_length and AT_LIMIT in draft.faults):
            return False
        lost_a_term = draft.copies.lost and self.reader and self.reader.markers
        return bool(draft.warnings or lost_a_term or draft.copies.tags_are_broken)

    def _second(self, request: Request, draft: Draft, reader: Reader) -> Request:
        """Every stand-in is required if a span was lost, and a least length if the output stopped too soon."""
        as_read = [span for span in draft.sentence.spans if span.kind != "tag"]
        lost = [span for span, read in zip(request.sentence.spans, as_read) if read in draft.copies.lost]
        sentence = reader.second_reading(request.sentence, lost)
        stand_ins = [span.stand_in for span in sentence.spans if span.stand_in and lost]
        writable = [each for each in dict.fromkeys(stand_ins) if not self.search.tokeniser.unseen(each)]
        fewest, _ = self._usual_lengths(draft.source)
        min_length = math.ceil(fewest) if TOO_SHORT in draft.faults and not lost else 0
        second = Request(sentence, request.prefix, [*request.required, *writable], min_length)
        return second.showing_tags(reader) if len(as_read) < len(draft.sentence.spans) else second

    def _usual_lengths(self, source: Ids) -> tuple[float, float]:
        return usual_lengths(self.length.mean_ratio * len(source), self.length.slack)

    def _write(self, search: Search, requests: Sequence[Request]) -> list[list[Draft]]:
        """A blank source has one draft, of no tokens."""
        whole = split_ids(self.source_tokeniser.encode([each.sentence.text for each in requests], threads=self.threads))
        sources = list(map(within_limit, whole))
        traces = [Trace() for _ in requests] if self.traces else None
        written: list[list[list[int]]] = [[[]] for _ in requests]

        def write_batch(rows: list[int]) -> None:
            prefix = requests[rows[0]].prefix
            own, prompt = search.after_prefix() if prefix else search, np.array([START, *prefix])
            batch, phrases = [sources[row] for row in rows], [requests[row].required for row in rows]
            lengths = [math.ceil(self.length.ratio * len(source)) + self.length.slack for source in batch]
            if search.beam > 1 or any(phrases) or traces:
                extras = self._extras([requests[row] for row in rows])
                own_traces = traces and [traces[row] for row in rows]
                found = own.best(batch, prompt, lengths, phrases, own_traces, with_beaten=True, extras=extras)
            else:
                found = own.draw(batch, prompt, lengths, range(search.outputs))
            for row, outputs in zip(rows, found):
                written[row] = [[*prefix, *tokens] for tokens in outputs]

        max_lines = min(_LINES, _BRANCHES // max(search.beam, search.outputs))
        if search.predictor is not self.fast:
            max_lines //= 2
        batches, searched = [], []
        for row, request in enumerate(requests):
            if self._is_all_copied(request):
                written[row] = [search.tokeniser.encode([request.sentence.text]).tolist()]
            else:
                searched.append(row)
        for prefix in {each.prefix for each in requests}:
            rows = [row for row in searched if requests[row].prefix == prefix]
            places = source_batches([sources[row] for row in rows], max_lines, self.threads)
            batches += [[rows[place] for place in batch] for batch in places]
        map_threads(write_batch, batches, self.threads)
        return [
            self._ranked(request, whole[row], written[row], traces[row] if traces else None)
            for row, request in enumerate(requests)
        ]

    def _is_all_copied(self, request: Request) -> bool:
        """Whether only markers and punctuation are left of a sentence. The net would make up words to go with them."""
        sentence, prefix, required, _ = request
        if not sentence.spans or prefix or any(phrase not in MARKERS for phrase in required):
            return False
        return not (any(map(str.isalnum, sentence.text)) or self.search.tokeniser.unseen(sentence.text))

    def _extras(self, requests: Sequence[Request]) -> BeamExtras:
        min_lengths = np.array([request.min_length for request in requests])
        return BeamExtras(
            self._quotas([request.sentence for request in requests]),
            min_lengths if min_lengths.any() else None,
            best_few_suffice=not self.search.options.no_repeat,
        )

    def _quotas(self, sentences: Sequence[Sentence]) -> Quotas | None:
        if not (self.reader and self.reader.markers):
            return None
        tokeniser, markers = self.search.tokeniser, MARKERS + "".join(self.reader.tags.values())
        counts = np.array([list(map(sentence.text.count, markers)) for sentence in sentences])
        return Quotas(tokeniser.encode([markers])[-1 - len(markers) : -1].tolist(), counts, len(tokeniser))

    def _ranked(self, request: Request, source: Ids, outputs: list[list[int]], trace: Trace | None) -> list[Draft]:
        """If the best output has faults, one with fewer that the search has met goes before it.

        Outputs with broken tags are left out.
        """
        wanted = self.search.outputs
        drafts = [self._checked(request, source, ids, trace) for ids in outputs[:wanted]]
        if len(drafts) == 1 and drafts[0].is_plain:
            return drafts
        if drafts and self.reader and self._may_improve(drafts[0]) and not self.search.options.samples:
            drafts += [self._checked(request, source, ids, trace) for ids in outputs[wanted:]]
            drafts.sort(key=_fault_count)
        return [draft for draft in drafts if not draft.copies.tags_are_broken][:wanted]

    def _checked(self, request: Request, source: Ids, ids: list[int], trace: Trace | None) -> Draft:
        tokeniser, options = self.search.tokeniser, self.search.options
        text = tokeniser.as_written(tokeniser.decode(without_end(ids)))
        faults = [f"has {len(source):,} tokens, and {CUT_OFF}"] if len(source) > limits.SOURCE_TOKENS else []
        source, copies = within_limit(source), NO_COPIES
        if ids and ids[-1] != END:
            faults.append(AT_LIMIT)
        if self.reader:
            text = with_tags_after_spaces(text) if self.reader.tags else text
            allowed = (tokeniser.decode(request.prefix) if request.prefix else "") + " ".join(options.require)
            copies = find_copies(request.sentence, text, self.reader.copied, allowed)
            fewest, most = self._usual_lengths(source)
            if loops(ids) and not loops(source.tolist()):
                faults.append(LOOP)
            if len(ids) < fewest and not options.max_length:
                faults.append(TOO_SHORT)
            elif len(ids) > most and not (faults or options.min_length or allowed):
                faults.append(TOO_LONG)
        return Draft(request.sentence, source, ids, text, copies, faults, trace)


def _fault_count(draft: Draft) -> int:
    return len(draft.copies.lost) + len(draft.copies.added) + draft.copies.reordered + len(draft.faults)


def within_limit(source: Ids) -> Ids:
    return source if len(source) <= limits.SOURCE_TOKENS else np.append(source[: limits.SOURCE_TOKENS - 1], END)
