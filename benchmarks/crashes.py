"""Wrecks training runs at random moments, and checks what they leave. Half of the runs overwrite a model.

After each, the old model must be whole or replaced by the finished one, any checkpoint must load, and
resuming must give the weights of an unbroken run. A full disk and a read-only folder are injected as errors
from the system calls that write, from a random call on, so that no mount or second user is needed.
With --real they are real: that needs root, and WORK on a file system of a few MB, such as a tmpfs.
"""

import argparse
import builtins
import errno
import logging
import os
import random
import shutil
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import nextword

NOBODY = 65_534
rng = random.Random(0)
LINES = [" ".join(rng.choices("abcdefghij", k=rng.randint(2, 9))) for _ in range(400)]
OPTIONS = {"tokens": "word", "embedding": 16, "steps": 12, "dropout": 0.2, "threads": 1, "checkpoint_seconds": 0.01}


def weights(model):
    return bytes(model.saved.files["weights.safetensors"])


def fail_writes(code, after):
    """From call number `after` on, each call that would write fails with `code`."""
    calls = iter(range(10**9))

    def guarded(real, writes=lambda *_, **__: True):
        def call(*arguments, **named):
            if writes(*arguments, **named) and next(calls) >= after:
                raise OSError(code, os.strerror(code))
            return real(*arguments, **named)

        return call

    builtins.open = guarded(builtins.open, lambda _, mode="r", *more, **named: "w" in mode)
    for name in ("fsync", "mkdir", "replace", *(("unlink", "rmdir") if code == errno.EROFS else ())):
        setattr(os, name, guarded(getattr(os, name)))


def wreck(folder, fault, seconds, moment, real):
    """Trains in a child process, which meets the fault at the share `moment` of the run."""
    if real and fault == "read-only folder":  # Root may write anywhere, so the run is another user's.
        folder.mkdir(exist_ok=True)
        for path in (folder, *folder.rglob("*")):
            os.chown(path, NOBODY, NOBODY)
    if not (child := os.fork()):
        try:
            if real and fault == "read-only folder":
                os.setuid(NOBODY)
            elif not real and fault != "kill":
                fail_writes(errno.ENOSPC if fault == "full disk" else errno.EROFS, moment * 200)
            nextword.train_language_model(LINES, output=folder, overwrite=True, **OPTIONS)
        except (OSError, nextword.NextwordError):
            os._exit(0)
        except BaseException:
            os._exit(1)
        os._exit(0)
    time.sleep(moment * seconds * (real or fault == "kill"))
    ballast = folder.with_name("ballast")
    if fault == "kill":
        os.kill(child, signal.SIGKILL)
    elif real and fault == "full disk":
        with suppress(OSError):
            ballast.write_bytes(bytes(shutil.disk_usage(folder.parent).free - rng.randrange(100_000)))
    elif real:
        for path in (folder, folder / "nextword-checkpoint"):
            with suppress(FileNotFoundError):
                path.chmod(0o555)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (0, -signal.SIGKILL), "The run crashed."
    ballast.unlink(missing_ok=True)


def main(work, runs, real):
    assert not real or shutil.disk_usage(work).total < 1e8, "--real fills the disk that WORK is on."
    logging.getLogger("nextword").setLevel("ERROR")
    old = nextword.train_language_model(LINES, **OPTIONS | {"seed": 1})
    start = time.perf_counter()
    new = nextword.train_language_model(LINES, output=work / "unbroken", overwrite=True, **OPTIONS)
    seconds = 1.3 * (time.perf_counter() - start)
    for fault in ("kill", "full disk", "read-only folder"):
        outcomes = Counter()
        for run in range(runs):
            shutil.rmtree(folder := work / "wrecked", ignore_errors=True)
            if overwrites := run % 2:
                old.save(folder)
            wreck(folder, fault, seconds, rng.random(), real)
            found = (
                weights(nextword.load(folder, verify=True)) if overwrites or (folder / "model.json").exists() else None
            )
            assert found in (weights(old) if overwrites else None, weights(new)), "A model was harmed."
            checkpoint = (folder / "nextword-checkpoint/model.json").exists()
            if checkpoint:
                assert nextword.load(folder / "nextword-checkpoint", verify=True).predict("a")
            outcomes[
                "finished" if found == weights(new) else "left a checkpoint" if checkpoint else "had saved nothing"
            ] += 1
            if found != weights(new):
                nextword.train_language_model(LINES, output=folder, resume=True, overwrite=True, **OPTIONS)
                assert weights(nextword.load(folder, verify=True)) == weights(new), "Resuming gave other weights."
        print(f"{fault}: {runs} runs, none harmed;", ", ".join(f"{count} {name}" for name, count in outcomes.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for scratch files")
    parser.add_argument("--runs", type=int, default=200, help="for each kind of fault")
    parser.add_argument("--real", action="store_true")
    main(**vars(parser.parse_args()))
