"""Feeds the ARPA parser or the model loader damaged input, and uses whatever loads.

A clear refusal or a working model passes. Any other error, a crash or a hang fails, with the case's seed.
Numba checks bounds here, so a read outside an array is an error too. A damaged model gets checksums that
fit, as otherwise nothing would get past them.
"""

import argparse
import faulthandler
import json
import logging
import os
import random
import re
import time
import traceback
import warnings
import zlib
from collections import Counter
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "tests"
ODD_WORDS = (
    b"-inf inf nan 1e999 -99 0 -1 4294967296 99999999999999999999 <s> </s> <unk> \\end\\ \\3-grams: \xff".split()
)
ODD_VALUES = [None, True, 0, -1, 1, 2, 7, 2**31, 2**70, 1e308, 0.5, "", "x", "../x", [], [0], [9, 2**40], {}]


def damage_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, size = rng.randrange(len(data) + 1) // rng.choice([1, 1, 20]), rng.choice([1, 1, 4, 30])
        choice = rng.random()
        if choice < 0.8:
            data[at : at + size] = rng.choice([rng.randbytes, bytes, b"\xff".__mul__])(len(data[at : at + size]))
        elif choice < 0.9:
            del data[at : rng.choice([at + size, len(data)])]
        else:
            data[at:at] = data[at : at + size]
    return bytes(data)


def damage_arpa(data, rng):
    if rng.random() < 0.25:
        return damage_bytes(data, rng)
    lines = data.split(b"\n")
    for _ in range(rng.choice([1, 1, 3])):
        at, other = rng.randrange(len(lines)) // rng.choice([1, 1, 30]), rng.randrange(len(lines))
        parts = re.split(rb"([ \t=])", lines[at])
        parts[rng.randrange(len(parts))] = rng.choice([*ODD_WORDS, *lines[other].split(), b""])
        lines[at] = rng.choice([b"".join(parts), b"".join(parts), lines[other], b"", lines[at] * 2])
    return b"\n".join(lines)


def damage_json(value, rng):
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(value[key], dict | list) and value[key] and rng.random() < 0.85:
        damage_json(value[key], rng)
    elif rng.random() < 0.2:
        del value[key]
    else:
        value[key] = rng.choice(ODD_VALUES)


def arpa_cases(work):
    originals = []
    for tokens, order in [("word", 2), ("word", 4), ("char", 3)]:
        lines = [" ".join(random.Random(seed).choices(["the", "cat", "1", "2", "é"], k=4)) for seed in range(30)]
        model = nextword.train_language_model(lines, arch="ngram", tokens=tokens, order=order)
        model.export_arpa(work / "case.arpa", overwrite=True)
        originals.append((work / "case.arpa").read_bytes())

    def case(rng):
        (work / "case.arpa").write_bytes(damage_arpa(rng.choice(originals), rng))
        return work / "case.arpa"

    return case


def folder_cases(work):
    folders = sorted(path.parent for path in FIXTURES.glob("format*/*/model.json"))
    originals = [{path.name: path.read_bytes() for path in each.iterdir() if path.is_file()} for each in folders]
    (folder := work / "case").mkdir(exist_ok=True)

    def case(rng):
        files = dict(rng.choice(originals))
        manifest = json.loads(files["model.json"])
        if rng.random() < 0.4:
            damage_json(manifest, rng)
        else:
            entry = rng.choice(list(manifest["files"].values()))
            data = files[entry["name"]] = damage_bytes(files[entry["name"]], rng)
            entry.update(bytes=len(data), crc32=zlib.crc32(data))
        for path in folder.iterdir():
            path.unlink()
        for name, data in (files | {"model.json": json.dumps(manifest).encode()}).items():
            (folder / name).write_bytes(data)
        return folder

    return case


def use(model):
    model.info()
    if isinstance(model, nextword.Translator):
        model.translate(["1 2", "3"], max_length=6)[0].to_json()
    else:
        model.score(["the cat 1 2", ""], words=True), model.predict("the c", partial=True)
        model.generate("the", max_length=6, seed=0), model.generate(beam=2, max_length=4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reader", choices=["arpa", "folder"])
    parser.add_argument("work", type=Path, help="a folder for scratch files")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time")
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 10**9], metavar=("FIRST", "STOP"))
    parser.add_argument("--no-bounds", action="store_true", help="use the kernels as they are compiled already")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    if not arguments.no_bounds:
        os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(arguments.work / "kernels")}
    import nextword

    logging.disable(), warnings.simplefilter("ignore"), faulthandler.enable()
    case = (arpa_cases if arguments.reader == "arpa" else folder_cases)(arguments.work)
    outcomes, failures, until = Counter(), {}, time.process_time() + arguments.seconds
    for seed in range(*arguments.seeds):
        if time.process_time() > until:
            break
        (arguments.work / "seed").write_text(str(seed))  # It outlives a crash.
        faulthandler.dump_traceback_later(60, exit=True)
        try:
            use(nextword.load(case(random.Random(seed)), threads=1))
            outcomes["worked"] += 1
        except nextword.NextwordError:
            outcomes["refused"] += 1
        except Exception as error:
            outcomes["failed"] += 1
            last = traceback.extract_tb(error.__traceback__)[-1]
            failures.setdefault(f"{type(error).__name__} at {last.filename}:{last.lineno}", f"{seed}: {error}"[:150])
    print(dict(outcomes), *(f"{where}, seed {case}" for where, case in failures.items()), sep="\n")
    raise SystemExit(bool(failures))
