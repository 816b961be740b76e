"""The project's own rules."""

import re
import subprocess
import sys
from pathlib import Path

from conftest import number_pairs, sentences

ROOT = Path(__file__).parents[1]


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, _, anchor in (
            link.partition("#") for link in re.findall(r"\]\(([^)]+)\)", page.read_text(encoding="utf-8"))
        ):
            linked = page.parent / (target or page.name)
            assert linked.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                    page,
                    anchor,
                )


def test_no_command_opens_a_connection(write, tmp_path):
    """Python's own sockets are watched by an audit hook, and on Linux any library's by the open files."""
    write("text", sentences(300)), write("pairs", ["\t".join(pair) for pair in number_pairs(300)])
    script = """
import glob, os, sys
from nextword.cli import main
events = []
watched = ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname")
sys.addaudithook(lambda name, _: name in watched and events.append(name))
for command in sys.argv[1:]:
    try:
        main(command.split())
    except SystemExit as stop:
        assert not stop.code, (command, stop.code)
    sockets = [path for path in glob.glob("/proc/self/fd/*") if os.path.exists(path) and "socket" in os.readlink(path)]
    assert not events and not sockets, (command, events, sockets)
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    small = "--steps 2 --embedding 8 --threads 1"
    commands = [
        f"train text -o lm --tokens word {small}", f"train --pairs pairs -o mt {small}",
        "train text -o ng --arch ngram",
        "predict lm the", "generate lm", "score lm text", "eval lm text", "translate mt text", "eval mt --pairs pairs",
        "mix lm ng --valid text -o mixed", "prune ng --ngrams 50 -o small", "export ng --arpa ng.arpa", "info lm",
        "compare text --model lm --model ng.arpa -o report",
    ]  # fmt: skip
    done = subprocess.run(
        [sys.executable, "-c", script, *commands],
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
