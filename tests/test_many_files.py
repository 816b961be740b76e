"""`score` and `translate` over many files, in one process and on a local Dask cluster."""

import gzip
import subprocess

import psutil
import pytest
from conftest import command, good_translator, language_model, number_pairs, sentences, wait_until


def outputs(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*.txt") if "/." not in str(path)
    }


def test_a_rerun_skips_what_is_finished_and_never_takes_a_stale_output(cli, write, tmp_path):
    language_model(stream=True).save(model := tmp_path / "model")
    first, out = write("in/a.txt", sentences(5)), tmp_path / "out"
    second = write("in/more/a.txt.gz", gzip.compress(b"the cat\n"))
    alone = [cli("score", model, path) for path in (first, second)]
    assert cli("score", model, first, second) == "".join(alone)
    arguments = ("score", model, tmp_path / "in", "-o", out)
    cli(*arguments)
    assert outputs(out) == {"a.txt": alone[0], "more/a.txt": alone[1]}
    (out / "a.txt").unlink()
    cli(*arguments, "--threads", 1)
    assert "1 file to do; 1 finished" in cli.err and outputs(out)["a.txt"] == alone[0]
    assert "--overwrite" in cli(*arguments, "--json", fails=True)
    write("in/a.txt", sentences(2))
    assert "--overwrite" in cli(*arguments, fails=True)
    cli(*arguments, "--overwrite")
    assert len(outputs(out)["a.txt"].split()) == 2
    assert "replace an input" in cli("score", model, first, "-o", first.parent, "--overwrite", fails=True)
    assert "Two inputs" in cli("score", model, first, second, "-o", out, fails=True)
    assert "named files" in cli("score", model, "-o", out, fails=True)


def test_a_worker_killed_midway_changes_nothing(cli, write, tmp_path):
    good_translator().save(model := tmp_path / "model")
    for number in range(12):
        write(f"in/{number:02}.txt", [source for source, _ in number_pairs(1_000, seed=number)])
    cli("translate", model, tmp_path / "in", "-o", tmp_path / "alone", "--json")
    arguments = command("translate", model, "in", "-o", "shared", "--json", "--workers", 2)
    with subprocess.Popen(arguments, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
        wait_until(lambda: list(tmp_path.glob("shared/*.txt")))
        family = [psutil.Process(run.pid), *psutil.Process(run.pid).children()]
        listening = [each for process in family for each in process.net_connections() if each.status == "LISTEN"]
        next(each for each in family if "spawn_main" in " ".join(each.cmdline())).kill()
        assert len(list(tmp_path.glob("shared/*.txt"))) < 12
        notices = run.stderr.read()
    assert run.returncode == 0 and "Traceback" not in notices, notices
    assert outputs(tmp_path / "shared") == outputs(tmp_path / "alone") and len(outputs(tmp_path / "alone")) == 12
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
    assert [path.name for path in tmp_path.glob("shared/.*")] == [".nextword-done"]


@pytest.mark.filterwarnings("ignore")
def test_a_scheduler_of_ones_own_keeps_the_order_and_passes_on_mistakes(cli, write, tmp_path):
    from distributed import LocalCluster

    language_model().save(model := tmp_path / "model")
    files = [write(f"{number}.txt", sentences(200 // number, seed=number)) for number in range(1, 12)]
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, protocol="tcp://", **local) as cluster:
        there = ("--scheduler", cluster.scheduler_address)
        assert cli("score", model, *files, *there) == cli("score", model, *files)
        assert "line 1, is not valid utf-8" in cli("score", model, write("bad", b"\xff\n"), *there, fails=True)
