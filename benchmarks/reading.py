"""The readers alone: plain text against another version's, and the memory that records take. About 2 minutes.

The text is from `books`. Times are CPU seconds, the least of several runs, so that a shared machine gives them too.
"""

import csv
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

from common import heading, parser, row, run, run_parts

_TIME_LINES = """
import sys, time
from pathlib import Path
try:
    from nextword.formats import lines
except ImportError:
    from nextword.text import lines  # Version 0.2.0.
times = []
for _ in range(3):
    start = time.process_time()
    for _ in getattr(lines, sys.argv[1])(Path(sys.argv[2])):
        pass
    times.append(time.process_time() - start)
print(min(times))
"""
_TIME_RECORDS = """
import sys, time
from nextword.formats.blocks import text_blocks
count = sum(len(block.texts) for block in text_blocks(sys.argv[1]))
print(count, time.process_time())
"""


def plain_text(arguments):
    packed, plain = arguments.data / "books/train.txt.gz", arguments.work / "books.txt"
    plain.write_bytes(gzip.decompress(packed.read_bytes()))
    versions = [Path(__file__).parents[1] / "src", *filter(None, [arguments.against])]

    def seconds(version, reader, path):
        command = [sys.executable, "-c", _TIME_LINES, reader, path]
        return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(version)}))

    heading("File", "Reader", *["This version, s", "The other, s"][: len(versions)])
    for path, reader in [(plain, "read_chunks"), (plain, "read_lines"), (packed, "read_chunks")]:
        rounds = [[seconds(version, reader, path) for version in versions] for _ in range(5)]
        row(f"{path.name}, {path.stat().st_size / 1e6:.0f} MB", reader, *(f"{min(each):.3f}" for each in zip(*rounds)))


def write_records(path, lines):
    records = [{"id": number, "text": line} for number, line in enumerate(lines)]
    if path.suffix == ".parquet":
        import pyarrow.parquet

        return pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    with open(path, "w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows([records[0].keys(), *(record.values() for record in records)])
        else:
            file.writelines(json.dumps(record) + "\n" for record in records)


def records(arguments):
    lines = gzip.decompress((arguments.data / "books/train.txt.gz").read_bytes()).decode().split("\n")[:-1]
    heading("Format", "Records", "File, MB", "CPU, s", "Peak memory, MB")
    for suffix in ("jsonl", "csv", "parquet"):
        for some in (lines[: len(lines) // 5], lines * 2):
            write_records(path := arguments.work / f"records.{suffix}", some)
            finished = run(sys.executable, "-c", _TIME_RECORDS, path)
            count, seconds = map(float, finished.output.split())
            assert count == len(some)
            row(
                suffix,
                f"{count:,.0f}",
                f"{path.stat().st_size / 1e6:.0f}",
                f"{seconds:.1f}",
                f"{finished.megabytes:.0f}",
            )
            path.unlink()


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--against", type=Path, help="the src folder of another version")
    run_parts(options.parse_args(), plain_text, records)
