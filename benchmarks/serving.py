"""The server on loopback, beside the same calls in Python: one client, and then 32 for a minute.

The clients share the machine's cores with the server. They use the models that interfaces.py trains.
"""

import asyncio
import itertools
import json
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
from common import heading, parser, row, run_parts, seconds_of

import nextword

CLIENTS = 32


@contextmanager
def server(*models):
    """Gives the process and its port."""
    command = [sys.executable, "-m", "nextword", "serve", *models, "--port", "0"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, int(process.stderr.readline().rpartition(":")[2])
        finally:
            process.terminate()


async def client(port, path, bodies, until=float("inf")):
    """Sends one request after another on one connection, and gives each one's seconds. It is cheap, not general."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 26)
    head = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    times = []
    for body in bodies:
        if (start := time.perf_counter()) > until:
            break
        data = json.dumps(body).encode()
        writer.write(head % (path.encode(), len(data)) + data)
        answer = await reader.readuntil(b"\r\n\r\n")
        content = await reader.readexactly(int(answer.partition(b"content-length:")[2].split()[0]))
        assert answer.startswith(b"HTTP/1.1 200"), content
        times.append(time.perf_counter() - start)
    writer.close()
    return times


def jobs(arguments):
    """For each: the model, the route, a line's request, the same call in Python, and the lines."""
    german, english = ((arguments.data / f"multi30k/test.{side}").read_text().splitlines() for side in ("de", "en"))
    return [
        (
            "mt-lstm",
            "/translate",
            lambda line: {"q": line, "target": "en"},
            lambda model, x: model.translate(x),
            german,
        ),
        ("lstm", "/api/score", lambda line: {"text": line}, lambda model, x: model.score(x), english),
    ]


def load(arguments):
    heading(
        "Route", "One request: Python, ms", "HTTP, ms", "Lines a second: Python, 1,000 a call", "32 a call",
        "32 clients", "99th percentile, ms", "MB at a sixth, half and all of the run",
    )  # fmt: skip
    for name, path, body, call, lines in jobs(arguments):
        model = nextword.load(arguments.work / "interfaces" / name)
        with server(arguments.work / "interfaces" / name) as (process, port):
            row(path, *measure(arguments.seconds, process, port, path, list(map(body, lines)), model, call, lines))


def measure(seconds, process, port, path, bodies, model, call, lines):
    whole = len(lines) / seconds_of(lambda: call(model, lines))
    small = len(lines) / seconds_of(
        lambda: [call(model, lines[at : at + CLIENTS]) for at in range(0, len(lines), CLIENTS)]
    )
    alone = statistics.median(seconds_of(lambda line=line: call(model, line), 1) for line in lines[:300])
    single = statistics.median(asyncio.run(client(port, path, bodies[:300])))

    async def crowd():
        start, shared, memory = time.perf_counter(), itertools.cycle(bodies), []
        running = asyncio.gather(*(client(port, path, shared, start + seconds) for _ in range(CLIENTS)))
        for share in (1 / 6, 1 / 2, 1):
            await asyncio.sleep(start + share * seconds - time.perf_counter())
            memory.append(f"{process.memory_info().rss / 1e6:.0f}")
        return sorted(itertools.chain(*await running)), ", ".join(memory)

    times, memory = asyncio.run(crowd())
    rates = (f"{rate:,.0f}" for rate in (whole, small, len(times) / seconds))
    return f"{1e3 * alone:.1f}", f"{1e3 * single:.1f}", *rates, f"{1e3 * times[len(times) * 99 // 100]:.0f}", memory


if __name__ == "__main__":
    made = parser(__doc__)
    made.add_argument("--seconds", type=float, default=60)
    run_parts(made.parse_args(), load)
