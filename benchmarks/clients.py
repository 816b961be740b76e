"""Checks the server and ARPA files against outside programs that are too heavy for the tests.

pip install ".[serve]" "lm-eval[api]" langchain-openai kenlm
"""

import os
import subprocess
import sys
from contextlib import contextmanager
from itertools import islice

from common import heading, parser, row, run_parts

import nextword

KEY = "benchmark"
TOLERANCE = 1e-3  # Of a log-likelihood, in nats.
NET = {"steps": 60, "embedding": 32}
LANGUAGE_MODELS = {
    "word-lines": {"tokens": "word", **NET},
    "char-lines": {"tokens": "char", **NET},
    "subword-lines": {"tokens": "subword", "vocab_size": 600, **NET},
    "word-running": {"tokens": "word", "stream": True, **NET},
    "char-running": {"tokens": "char", "stream": True, **NET},
    "subword-running": {"tokens": "subword", "vocab_size": 600, "stream": True, **NET},
    "word-ngram": {"tokens": "word", "arch": "ngram"},
    "char-ngram": {"tokens": "char", "arch": "ngram"},
    "word-ngram-running": {"tokens": "word", "arch": "ngram", "stream": True},
}

os.environ.update(OPENAI_API_KEY=KEY, HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", LANGSMITH_TRACING="false")


def first_lines(path, count):
    with open(path, encoding="utf-8-sig") as lines:
        return [line.strip() for line in islice(lines, count)]


def trained(folder, train, text, **options):
    if not folder.exists():
        train(text, threads=1, **options).save(folder)
    return nextword.load(folder, threads=1)


@contextmanager
def serving(folders):
    command = [sys.executable, "-m", "nextword", "serve", *folders, "--port", "0", "--api-key", KEY]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server.stderr.readline().split()[-1]
        finally:
            server.terminate()


def own_logprob(model, text):
    """Of the text as it stands, so without an end to its last line."""
    lines = text.split("\n")
    ended = model.score(lines)[:-1]
    return sum(score.logprob for score in ended) + model.score(lines, end=False)[-1].logprob


def requests(kind, arguments):
    from lm_eval.api.instance import Instance

    return [Instance(kind, {}, each, index) for index, each in enumerate(arguments)]


def loglikelihood_error(client, model, lines):
    pairs = [("", lines[0]), (lines[0], "\n"), ("\nA  zyzzyva", " café"), (f"{lines[0]}\n\n{lines[1]}\n", lines[2])]
    for line in lines:
        context, _, last_word = line.rpartition(" ")
        pairs.append((context, " " + last_word))
    found = client.loglikelihood(requests("loglikelihood", pairs), disable_tqdm=True)
    # The harness moves any white space at the end of a context into the continuation.
    expected = [own_logprob(model, context + rest) - own_logprob(model, context.rstrip()) for context, rest in pairs]
    return max(abs(logprob - own) for (logprob, _), own in zip(found, expected, strict=True))


def rolling_error(client, model, lines):
    texts = [lines[0], "\n".join(lines[:5]) + "\n", f"\n {lines[0]}  \r\n\n{lines[1]}"]
    found = client.loglikelihood_rolling(requests("loglikelihood_rolling", zip(texts)), disable_tqdm=True)
    return max(abs(logprob - own_logprob(model, text)) for logprob, text in zip(found, texts, strict=True))


def generates_alike(client, model, lines):
    prompts = [" ".join(line.split()[:3]) for line in lines]
    asked = [(prompt, {"until": ["\n", " the"], "max_gen_toks": 30}) for prompt in prompts]
    found = client.generate_until(requests("generate_until", asked), disable_tqdm=True)
    own = [model.generate(prompt, temperature=0, max_length=30).text.removeprefix(prompt) for prompt in prompts]
    return found == [text.partition(" the")[0] for text in own]


def harness(arguments):
    """lm-evaluation-harness's `local-completions`, sending token ids in batches, and then text."""
    from lm_eval.models.openai_completions import LocalCompletionsAPI

    text = first_lines(arguments.data / "multi30k/train.en", 2_000)
    lines = first_lines(arguments.data / "multi30k/test.en", 8)
    models = {
        name: trained(arguments.work / name, nextword.train_language_model, text, **options)
        for name, options in LANGUAGE_MODELS.items()
    }
    heading("Model", "Sent as", "loglikelihood: largest error", "loglikelihood_rolling", "generate_until is ours")
    agreed = True
    with serving(arguments.work / name for name in models) as address:
        for name, model in models.items():
            for sent_as, options in {"ids": {"batch_size": 4}, "text": {"tokenized_requests": False}}.items():
                url = f"{address}/models/{name}/v1/completions"
                client = LocalCompletionsAPI(base_url=url, model=name, auth_token=KEY, **options)
                errors = [loglikelihood_error(client, model, lines), rolling_error(client, model, lines)]
                alike = generates_alike(client, model, lines)
                row(name, sent_as, *(f"{error:.6f}" for error in errors), alike)
                agreed = agreed and alike and max(errors) < TOLERANCE
    if not agreed:
        sys.exit("The harness disagrees with the models.")


def langchain(arguments):
    """LangChain's `OpenAI`, with its default temperature."""
    from langchain_openai import OpenAI

    sides = [first_lines(arguments.data / f"multi30k/train.{side}", 2_000) for side in ("de", "en")]
    sources = first_lines(arguments.data / "multi30k/test.de", 20)
    folder = arguments.work / "translator"
    model = trained(folder, nextword.train_translator, list(zip(*sides)), tokens="word", steps=200, embedding=32)
    with serving([folder]) as address:
        client = OpenAI(base_url=f"{address}/v1", model=folder.name)
        own = [output.text for output in model.translate(sources, max_length=client.max_tokens)]
        checks = {
            "invoke": [client.invoke(source) for source in sources] == own,
            "batch": client.batch(sources) == own,
            "stream": ["".join(client.stream(source)) for source in sources] == own,
            "stop": client.batch(sources, stop=[" a "]) == [text.partition(" a ")[0] for text in own],
        }
    heading("Call", f"Gives our beam search's output, at temperature {client.temperature}")
    for call, alike in checks.items():
        row(call, alike)
    if not all(checks.values()):
        sys.exit("LangChain disagrees with the translator.")


def kenlm_scores(arguments):
    """KenLM on the ARPA files that default options give. Among characters, a space is `▁`."""
    import kenlm

    lines, largest = first_lines(arguments.data / "multi30k/test.de", 1_000), 0.0
    heading("Tokens", "Order", "Largest difference in a line's log10 probability")
    for tokens, spaced in {"word": " ".join, "char": lambda words: " ".join("▁".join(words))}.items():
        path = arguments.work / f"{tokens}.arpa"
        ours = nextword.train_language_model(
            arguments.data / "multi30k/train.de", arch="ngram", tokens=tokens, output=path, overwrite=True
        )
        theirs = kenlm.Model(str(path))
        difference = max(abs(theirs.score(spaced(line.split())) - ours.score(line).log10) for line in lines)
        row(tokens, theirs.order, f"{difference:.0e}")
        largest = max(largest, difference)
    if largest > TOLERANCE:
        sys.exit("KenLM disagrees with the model.")


if __name__ == "__main__":
    run_parts(parser(__doc__).parse_args(), harness, langchain, kenlm_scores)
