"""The n-gram formulas, slowly and plainly, to hold the fast code against."""

from collections import Counter, defaultdict
from functools import cache


def kneser_ney(lines, order, vocabulary, prune=None, stream=False):
    """Gives p(word, context) and the discounts. `vocabulary` holds </s> and <unk>, and not <s>."""
    raw = Counter()
    sentences = [[word if word in vocabulary else "<unk>" for word in line.split()] + ["</s>"] for line in lines]
    for words in (
        [["</s>", *(word for each in sentences for word in each)]] if stream else [["<s>", *each] for each in sentences]
    ):
        for end in range(1, len(words)):
            raw.update(tuple(words[start : end + 1]) for start in range(max(0, end + 1 - order), end + 1))
    lefts = Counter(ngram[1:] for ngram in raw)
    adjusted = {
        ngram: count if len(ngram) == order or not lefts[ngram] else lefts[ngram] for ngram, count in raw.items()
    }
    discounts = {}
    for n in range(1, order + 1):
        t = Counter(count for ngram, count in adjusted.items() if len(ngram) == n)
        discounts[n] = [0.5, 1.0, 1.5]
        if t[1] and t[2] and t[3]:
            y = t[1] / (t[1] + 2 * t[2])
            found = [k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3)]
            if all(0 < d <= k for k, d in enumerate(found, 1)):
                discounts[n] = found
    following = defaultdict(dict)
    for ngram, count in adjusted.items():
        following[ngram[:-1]][ngram[-1]] = count

    @cache
    def p(word, context):
        context = context[max(0, len(context) - order + 1) :]
        lower = p(word, context[1:]) if context else 1 / len(vocabulary)
        if not (counts := following.get(context)):
            return lower
        floor = prune[len(context)] if prune and context else 0
        kept = {
            w: a - discounts[len(context) + 1][min(a, 3) - 1] for w, a in counts.items() if raw[(*context, w)] > floor
        }
        total = sum(counts.values())
        return kept.get(word, 0) / total + (1 - sum(kept.values()) / total) * lower

    return p, discounts


def read_arpa(text):
    """Each n-gram's log10 probability and back-off."""
    entries, n = {}, 0
    for line in text.split("\n"):
        if line.endswith("-grams:"):
            n = int(line[1 : line.index("-")])
        elif n and (fields := line.split()) and line != "\\end\\":
            entries[tuple(fields[1 : n + 1])] = float(fields[0]), float((fields[n + 1 :] or [0])[0])
    return entries


def backed_off(entries, word, context):
    if (*context, word) in entries:
        return entries[(*context, word)][0]
    return entries.get(context, (0, 0))[1] + backed_off(entries, word, context[1:])
