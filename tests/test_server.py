"""The server's own API, its guards and its queue."""

import asyncio
import contextvars
import json
import logging
import mimetypes
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from conftest import command, good_translator, language_model, number_pairs, sentences, serving, wait_until

from nextword import NextwordError
from nextword.errors import log, without_notices
from nextword.web.batching import Batcher


@pytest.fixture(scope="module")
def client():
    models = {"lm": language_model(), "running": language_model(stream=True), "mt": good_translator()}
    with serving(models) as address, httpx.Client(base_url=address, timeout=60) as client:
        yield client


def post(client, path, status=200, **body):
    response = client.post(f"/api/{path}", json=body)
    assert response.status_code == status, response.text
    return response.json()


def test_each_route_gives_what_python_gives(client):
    lm, mt = language_model(), good_translator()
    assert post(client, "score", model="lm", text="the cat", words=True) == lm.score("the cat", True).to_json()
    assert post(client, "score", text=["two one"], source=["1 2"]) == [mt.score("1 2", "two one").to_json()]
    assert post(client, "score", model="lm", text=[]) == []
    found = post(client, "predict", model="lm", prompt="the ca", partial=True, top=2)["candidates"]
    assert found == [each._asdict() for each in lm.predict("the ca", 2, True)]
    samples = post(client, "generate", model="lm", prompt="the", n=3, seed=1)["samples"]
    assert samples == [each.to_json() for each in lm.generate("the", 3, seed=1)]
    assert [each["text"] for each in post(client, "translate", text=["1 2", "", "4 5"])] == ["two one", "", "five four"]
    options = {"n_best": 2, "trace": True, "attention": True, "ban": ["two"]}
    assert post(client, "translate", text="1 2", **options) == mt.translate("1 2", **options).to_json()
    assert post(client, "translate", text="1 2", logprob=False) == {"text": "two one"}
    assert client.get("/health").json() == {"status": "ok"}


def test_a_stream_adds_up_to_the_sample(client):
    text = client.post("/api/generate", json={"model": "lm", "prompt": "the", "seed": 3, "stream": True}).text
    *events, done = (line.removeprefix("data: ") for line in text.split("\n\n")[:-1])
    assert "the" + "".join(json.loads(each)["text"] for each in events) == language_model().generate("the", seed=3).text
    assert done == "[DONE]"


def test_openapi_describes_the_routes_and_the_search_options(client):
    spec = client.get("/openapi.json").json()
    assert {"/api/score", "/api/predict", "/api/generate", "/api/translate", "/health"} < set(spec["paths"])
    assert {"/v1/completions", "/v1/models", "/translate", "/languages"} < set(spec["paths"])
    assert "argmax" in spec["components"]["schemas"]["TranslateRequest"]["properties"]["beam"]["description"]


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("score", {"text": "a"}, 400, "lm, running"),
        ("score", {"text": "a", "model": "nope"}, 404, "lm, running"),
        ("score", {"text": ["a"], "source": ["a", "b"]}, 400, "as many"),
        ("score", {"text": "\ud800", "model": "lm"}, 400, "nicode"),
        ("score", {"text": ["a"] * 2_001, "model": "lm"}, 400, "2,000 lines"),
        ("score", {"text": "a" * 200_001, "model": "lm"}, 400, "200,000 characters"),
        ("score", {"text": "a" * 1_000_001, "model": "lm"}, 413, "1,000,000 bytes"),
        ("predict", {"model": "mt"}, 400, "not a language model"),
        ("translate", {"text": "1", "bean": 3}, 400, "bean"),
        ("predict", {"model": "lm", "top": 101}, 400, "100"),
        ("translate", {"text": "1", "require": ["one " * 200]}, 400, "500 characters"),
        ("translate", {"text": 1}, 400, "text"),
        ("translate", {"text": "1", "beam": 0}, 400, "at least 1"),
        ("translate", {"text": "1", "beam": 65}, 400, "64 branches"),
        ("translate", {"text": "1 " * 600}, 400, "512 tokens"),
        ("translate", {"text": ["1"] * 500, "min_length": 500}, 400, "times length"),
        ("translate", {"text": ["1"] * 9, "trace": True}, 400, "8 lines"),
        ("generate", {"model": "lm", "max_length": 9_000}, 400, "tokens to write"),
        ("generate", {"model": "lm", "stream": True, "beam": 3}, 400, "cannot stream"),
    ],
)
def test_mistakes_name_the_cause(path, body, status, message, client):
    response = client.post(f"/api/{path}", content=json.dumps(body), headers={"content-type": "application/json"})
    assert (response.status_code, message in response.json()["error"]) == (status, True), response.text


def test_concurrent_requests_get_their_own_answers(client):
    sources, lines = [source for source, _ in number_pairs(64, seed=5)], sentences(64)
    with ThreadPoolExecutor(16) as pool:
        texts = list(pool.map(lambda line: post(client, "translate", text=line)["text"], sources))
        scores = list(pool.map(lambda line: post(client, "score", model="running", text=line)["logprob"], lines))
    assert texts == [each.text for each in good_translator().translate(sources)]
    assert scores == [language_model(stream=True).score(line).logprob for line in lines]


def test_waiting_requests_share_a_batch_and_a_mistake_fails_alone():
    batches, gate = [], threading.Event()

    def double(items):
        gate.wait()
        batches.append(items)
        if 0 in items:
            raise NextwordError("zero")
        return [2 * item for item in items]

    async def run():
        batcher = Batcher(1)
        calls = [asyncio.ensure_future(batcher.map("key", double, items)) for items in ([1], [2, 3], [0], [9], [4])]
        await asyncio.sleep(0)
        calls.pop(3).cancel()
        gate.set()
        return await asyncio.gather(*calls, return_exceptions=True)

    first, second, error, last = asyncio.run(run())
    assert (first, second, str(error), last, batches[:2]) == ([2], [4, 6], "zero", [8], [[1], [2, 3, 0, 4]])


def test_foreign_hosts_and_origins_are_refused(client):
    own = str(client.base_url).rstrip("/")
    for headers, status in [
        ({"host": "other.example"}, 403),
        ({"host": "localhost.other.example:80"}, 403),
        ({"host": "localhost:1"}, 200),
        ({"host": "[::1]:8000"}, 200),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": own}, 200),
    ]:
        assert client.get("/api/models", headers=headers).status_code == status, headers
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]


def test_the_key_and_allowed_names():
    options = {"api_key": "sésame", "allow_host": "mine.example", "allow_origin": "https://page.example"}
    with serving({"mt": good_translator()}, **options) as address, httpx.Client(base_url=address) as client:
        assert [client.get(path).status_code for path in ("/", "/health", "/api/models", "/languages")] == [
            200, 200, 401, 200
        ]  # fmt: skip
        assert client.get("/v1/models", headers={"authorization": "Bearer no"}).status_code == 401
        headers = {"host": "mine.example", "origin": "https://page.example"}
        response = client.post("/translate", json={"q": "1 2", "target": "en", "api_key": "sésame"}, headers=headers)
        assert response.json()["translatedText"] == "two one"
        assert response.headers["access-control-allow-origin"] == "https://page.example"


@pytest.mark.parametrize("allowed", ["*", "https://page.example", "https://Page.example:443/"])
def test_an_allowed_origin_passes_the_preflight_and_the_request(allowed):
    with serving({"lm": language_model()}, api_key="key", allow_origin=allowed) as address:
        url, origin = f"{address}/api/predict", {"origin": "https://page.example"}
        asked = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
        preflight = httpx.options(url, headers=origin | asked)
        answer = httpx.post(url, json={}, headers=origin | {"authorization": "Bearer key"})
        for response in (preflight, answer):
            assert response.status_code == 200
            assert response.headers["access-control-allow-origin"] in ("*", "https://page.example")
        assert httpx.post(url, json={}, headers=origin).status_code == 401


@pytest.mark.parametrize(
    ("origin", "message"),
    [
        ("*", "--api-key"),
        ("null", "--api-key"),
        ("page.example", "takes a site"),
        ("https://*.example", "takes a site"),
    ],
)
def test_an_origin_that_is_unsafe_or_could_never_match_is_refused_at_the_start(origin, message, cli, monkeypatch):
    monkeypatch.delenv("NEXTWORD_API_KEY", raising=False)
    assert message in cli("serve", "no model, so nothing is bound", "--allow-origin", origin, fails=True)


def test_the_page_loads_whatever_the_system_calls_its_files(client, monkeypatch):
    mimetypes.guess_type("page.js")  # Reads the system's table.
    for suffix in (".js", ".css", ".html"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    for path, kind in [("/static/page.js", "text/javascript"), ("/static/page.css", "text/css"), ("/", "text/html")]:
        assert client.get(path).headers["content-type"] == f"{kind}; charset=utf-8"
    assert mimetypes.guess_type("page.js")[0] == "text/plain"
    assert client.get("/static/..%2Fguard.py").status_code == client.get("/static/none.js").status_code == 404


def test_notices_are_silenced_for_one_piece_of_work_alone(client, caplog):
    with without_notices(), ThreadPoolExecutor(1) as pool:
        log.warning("inside")
        pool.submit(contextvars.copy_context().run, log.warning, "in its thread").result()
        pool.submit(contextvars.Context().run, log.warning, "other work").result()
    post(client, "translate", text="1 secret")
    client.post("/v1/completions", json={"model": "lm", "prompt": "secret", "stream": True}).raise_for_status()
    log.warning("after")
    assert [each.message for each in caplog.records if each.name == "nextword"] == ["other work", "after"]
    assert not logging.getLogger("nextword").filters


def test_serving_other_machines_needs_a_key(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("NEXTWORD_API_KEY", raising=False)
    assert "--api-key" in cli("serve", tmp_path / "no model, so nothing is bound", "--host", "0.0.0.0", fails=True)


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("/api/generate", {"min_length": 8_000}),
        ("/api/generate", {"min_length": 8_000, "stream": True}),
        ("/api/generate", {"min_length": 8_000, "beam": 2}),
        ("/v1/completions", {"model": "lm", "prompt": ["the"] * 100, "stream": True}),
        ("/v1/completions", {"model": "lm", "prompt": "the cat\n" * 100, "echo": True, "logprobs": 1}),
    ],
    ids=["sample", "stream", "beam", "streamed completions", "echo"],
)
def test_a_full_queue_answers_at_once_and_a_client_that_leaves_stops_its_work(path, options, monkeypatch):
    model, steps, gate = language_model(), [], threading.Event()
    with serving({"lm": model}, queue=1) as address, httpx.Client(base_url=address) as client:
        real = model.predictor.step
        monkeypatch.setattr(model.predictor, "step", lambda *each: steps.append(gate.wait(30)) or real(*each))
        body = json.dumps(options)
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as leaving:
            leaving.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            wait_until(lambda: gate._cond._waiters)
            assert [client.get(path).status_code for path in ("/api/models", "/health")] == [503, 200]
        wait_until(lambda: client.get("/api/models").status_code == 200)
        gate.set()
        post(client, "predict")
    assert len(steps) <= 2


def test_the_command_serves_and_logs_no_text(tmp_path):
    language_model().save(tmp_path / "mine")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command("serve", tmp_path / "mine", "--port", 0), **pipes) as process:
        try:
            address = process.stdout.readline().split()[-1]
            assert address.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=address) as client:
                assert post(client, "predict", model="mine", prompt="the secret")["candidates"]
                post(client, "generate", 400, require=["secret"])
                assert client.get("/nowhere?q=secret").status_code == 404
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("", 0)
