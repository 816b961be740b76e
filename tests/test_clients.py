"""OpenAI's and LibreTranslate's APIs, through their own Python clients."""

import math
from urllib.error import HTTPError

import httpx
import openai
import pytest
from conftest import good_translator, language_model, serving, translator
from libretranslatepy import LibreTranslateAPI

KINDS = ["word", "char", "subword"]


@pytest.fixture(scope="module")
def address():
    models = {kind: language_model(tokens=kind) for kind in KINDS} | {"running": language_model(stream=True)}
    models |= {"mt": good_translator(), "coded": translator(source_language="xx", target_language="yy")}
    with serving(models, api_key="key") as address:
        yield address


@pytest.fixture(scope="module")
def client(address):
    with openai.OpenAI(base_url=f"{address}/v1", api_key="key", max_retries=0) as client:
        yield client


def test_models_and_errors(client):
    assert [each.id for each in client.models.list()] == [*KINDS, "running", "mt", "coded"]
    assert client.models.retrieve("mt").owned_by == "nextword"
    with pytest.raises(openai.NotFoundError):
        client.completions.create(model="nope", prompt="a")
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    for options in ({"presence_penalty": 1}, {"max_tokens": -1}, {"prompt": [10**6]}, {"n": 65, "stream": True}):
        with pytest.raises(openai.BadRequestError):
            client.completions.create(**{"model": "word", "prompt": "a"} | options)


@pytest.mark.parametrize("kind", KINDS)
def test_a_completion_is_the_models_sample_streamed_or_not(kind, client):
    asked = {"model": kind, "prompt": "the cat", "seed": 2, "n": 2, "max_tokens": 90, "logprobs": 2}
    expected = language_model(tokens=kind).generate("the cat", 2, seed=2, max_length=90)
    answer = client.completions.create(**asked)
    *chunks, last = client.completions.create(**asked, stream=True, stream_options={"include_usage": True})
    assert last.usage == answer.usage and answer.usage.completion_tokens == sum(len(each.ids) - 1 for each in expected)
    for choice, sample in zip(answer.choices, expected, strict=True):
        parts = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == choice.index]
        assert "the cat" + choice.text == "the cat" + "".join(part.text for part in parts) == sample.text
        assert choice.finish_reason == parts[-1].finish_reason == "stop"
        assert choice.logprobs.token_logprobs == pytest.approx(sample.token_logprobs[:-1], abs=1e-4)
        assert choice.logprobs.tokens == [token for part in parts for token in part.logprobs.tokens]


def test_echo_scores_a_prompt(client):
    (choice,) = client.completions.create(model="word", prompt="the cat", echo=True, max_tokens=0, logprobs=1).choices
    found, model = choice.logprobs, language_model()
    assert (choice.text, found.tokens, found.text_offset) == ("the cat", ["the", " cat"], [0, 3])
    assert sum(found.token_logprobs) == pytest.approx(model.score("the cat", end=False).logprob, abs=1e-4)
    word, probability = model.predict("the", 1)[0]
    assert found.top_logprobs[1][f" {word}"] == pytest.approx(math.log(probability), abs=1e-4)


def test_where_a_completion_stops(client):
    def complete(model, prompt, **options):
        choices = client.completions.create(model=model, prompt=prompt, temperature=0, **options).choices
        return [(each.text, each.finish_reason) for each in choices]

    assert complete("word", ["the cat sees", "the cat sees "], max_tokens=1) == [(" a", "length"), ("a", "length")]
    ((whole, _),) = complete("char", "the cat", max_tokens=30)
    assert complete("char", "the cat", max_tokens=30, stop=[whole[3:7]]) == [(whole.partition(whole[3:7])[0], "stop")]
    ((text, reason),) = complete("running", "the", max_tokens=40)
    assert (len(text.split()) + text.count("\n"), reason) == (40, "length") and "\n" in text
    assert complete("mt", ["1 2", "4 5"]) == [("two one", "stop"), ("five four", "stop")]


def test_the_libretranslate_client(address):
    client = LibreTranslateAPI(address, "key")
    assert client.translate("1 2\r\n\n 4 5", "de", "en") == "two one\r\n\n five four"
    assert client.translate("1 2", "xx", "yy") == translator().translate("1 2").text
    assert {each["code"]: each["targets"] for each in client.languages()} == {"und": ["und"], "xx": ["yy"], "yy": []}
    with pytest.raises(HTTPError, match="403"):
        LibreTranslateAPI(address).translate("1")


def test_libretranslates_other_forms(address):
    def ask(**body):
        return httpx.post(f"{address}/translate", json={"target": "en", "api_key": "key"} | body).json()

    answer = ask(q=["1 2", "4 5"], alternatives=2)
    assert answer["translatedText"] == ["two one", "five four"] and list(map(len, answer["alternatives"])) == [2, 2]
    assert len(answer["detectedLanguage"]) == 2
    page = '<p title="a > b">1&#32;2 <b>4 5</b></p><script>1 2</script><!-- 1 -->'
    expected = '<p title="a > b">two one <b>five four</b></p><script>1 2</script><!-- 1 -->'
    assert ask(q=page, format="html", source="de") == {"translatedText": expected}
    assert ask() == {"error": "q: Field required."}
    fields = {name: (None, value) for name, value in {"q": "1 2", "target": "en", "api_key": "key"}.items()}
    assert httpx.post(f"{address}/translate", files=fields).json()["translatedText"] == "two one"
