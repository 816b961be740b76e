import os
import random
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

import nextword
from nextword.cli import main

DATA = Path(os.environ.get("NEXTWORD_DATA", Path(__file__).parents[2] / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="Set NEXTWORD_DATA to the folder of public corpora.")

NOUNS = ["cat", "dog", "bird", "fox", "café", "catalogue"]
VERBS = ["sees", "likes", "follows"]
TINY = {"embedding": 24, "threads": 1}


def sentences(count, seed=0):
    """Synthetic lines of two lengths."""
    pick = random.Random(seed).choice
    return [
        f"the {pick(NOUNS)} {pick(VERBS)} a {pick(NOUNS)}" + pick(["", f" near the {pick(NOUNS)}"])
        for _ in range(count)
    ]


def number_pairs(count, seed=0):
    """Synthetic pairs: digits, and their names in reverse order."""
    names, rng = ["zero", "one", "two", "three", "four", "five"], random.Random(seed)
    rows = [[rng.randrange(6) for _ in range(rng.randint(2, 5))] for _ in range(count)]
    return [(" ".join(map(str, row)), " ".join(names[digit] for digit in reversed(row))) for row in rows]


def random_lines(rng, count, words="abcdefg", longest=7):
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return [" ".join(rng.choices(words, weights, k=rng.randint(1, longest))) for _ in range(count)]


@cache
def language_model(arch="lstm", tokens="word", **options):
    """A tiny trained model, shared by the tests that ask for the same one."""
    if arch not in ("bigram", "ngram"):
        options = TINY | {"steps": 80} | options
    size = {"vocab_size": 290} if tokens == "subword" else {}
    return nextword.train_language_model(sentences(400), arch=arch, tokens=tokens, **size, **options)


@cache
def translator(arch="lstm", tokens="word", **options):
    size = {"vocab_size": 275} if tokens == "subword" else {}
    return nextword.train_translator(
        number_pairs(1500), arch=arch, tokens=tokens, **TINY | {"steps": 40} | size | options
    )


def good_translator(tokens="word"):
    return translator(tokens=tokens, embedding=64, steps=400)


def refused(pattern):
    """Expects an error whose message, as the command line gives it, matches."""
    return pytest.raises(nextword.NextwordError, check=lambda error: bool(re.search(pattern, error.with_flags)))


@pytest.fixture
def cli(capfd):
    """Runs a command in this process. Gives its output; with `fails`, its message."""

    def run(*arguments, fails=False):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(each) for each in arguments])
        run.out, run.err = capfd.readouterr()
        assert bool(stop.value.code) == fails, (stop.value.code, run.err)
        return f"{run.err}{stop.value.code}" if fails else run.out

    return run


def command(*arguments):
    return [sys.executable, "-m", "nextword", *map(str, arguments)]


def run_command(*arguments, text="", **environment):
    """Runs a command in a process of its own."""
    return subprocess.run(
        command(*arguments),
        input=text,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | environment,
        timeout=200,
    )


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            content = "".join(line + "\n" for line in content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@contextmanager
def serving(models, **options):
    """A server on a free port of 127.0.0.1, in a thread. Gives its address."""
    import uvicorn

    from nextword.options import ServeOptions
    from nextword.web import create_app

    server = uvicorn.Server(
        uvicorn.Config(create_app(models, ServeOptions.of(options)), log_config=None, lifespan="off")
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found
