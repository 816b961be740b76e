"""OpenAI's and LibreTranslate's APIs, through their own Python clients."""

import math
import unicodedata
from itertools import accumulate
from urllib.error import HTTPError

import httpx
import openai
import pytest
from conftest import good_translator, language_model, serving, translator
from libretranslatepy import LibreTranslateAPI

from nextword.text.characters import Characters
from nextword.text.streaming import TextStream, stream_text
from nextword.text.tokens import END

KINDS = ["word", "char", "subword"]
LANGUAGE_MODELS = {kind: {"tokens": kind} for kind in KINDS} | {
    "running": {"stream": True},
    "running-subword": {"tokens": "subword", "stream": True},
    "ngram": {"arch": "ngram"},
}


@pytest.fixture(scope="module")
def address():
    models = {name: language_model(**options) for name, options in LANGUAGE_MODELS.items()}
    models |= {"mt": good_translator(), "coded": translator(source_language="xx", target_language="yy")}
    with serving(models, api_key="key") as address:
        yield address


@pytest.fixture(scope="module")
def client(address):
    with openai.OpenAI(base_url=f"{address}/v1", api_key="key", max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def http(address):
    with httpx.Client(base_url=address, headers={"authorization": "Bearer key"}, timeout=60) as http:
        yield http


def own_logprob(name, text):
    model, lines = language_model(**LANGUAGE_MODELS[name]), text.split("\n")
    return sum(each.logprob for each in model.score(lines)[:-1]) + model.score(lines, end=False)[-1].logprob


def test_models_and_errors(client):
    assert [each.id for each in client.models.list()] == [*LANGUAGE_MODELS, "mt", "coded"]
    assert client.models.retrieve("mt").owned_by == "nextword"
    with pytest.raises(openai.NotFoundError):
        client.completions.create(model="nope", prompt="a")
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    for options in (
        {"presence_penalty": 1},
        {"max_tokens": -1},
        {"prompt": [10**6]},
        {"prompt": [[2], [-1]], "stream": True},
        {"n": 65, "stream": True},
        {"model": "mt", "prompt": [2] * 200},
    ):
        with pytest.raises(openai.BadRequestError):
            client.completions.create(**{"model": "word", "prompt": "a"} | options)


@pytest.mark.parametrize("kind", KINDS)
def test_a_completion_is_the_models_sample_streamed_or_not(kind, client):
    asked = {"model": kind, "prompt": "the cat", "seed": 2, "n": 2, "max_tokens": 90, "logprobs": 2}
    expected = language_model(tokens=kind).generate("the cat", 2, seed=2, max_length=90)
    answer = client.completions.create(**asked)
    *chunks, last = client.completions.create(**asked, stream=True, stream_options={"include_usage": True})
    assert last.usage == answer.usage and answer.usage.completion_tokens == sum(len(each.ids) for each in expected)
    for choice, sample in zip(answer.choices, expected, strict=True):
        parts = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == choice.index]
        assert "the cat" + choice.text == "the cat" + "".join(part.text for part in parts) == sample.text
        assert choice.finish_reason == parts[-1].finish_reason == "stop"
        assert choice.logprobs.token_logprobs == pytest.approx(sample.token_logprobs, abs=1e-4)
        assert choice.logprobs.tokens == [token for part in parts for token in part.logprobs.tokens]


def test_echo_scores_a_prompt(client):
    (choice,) = client.completions.create(model="word", prompt="the cat", echo=True, max_tokens=0, logprobs=1).choices
    found, model = choice.logprobs, language_model()
    assert (choice.text, found.tokens, found.text_offset) == ("the cat", ["the", " cat"], [0, 3])
    assert sum(found.token_logprobs) == pytest.approx(model.score("the cat", end=False).logprob, abs=1e-4)
    word, probability = model.predict("the", 1)[0]
    assert found.top_logprobs[1][f" {word}"] == pytest.approx(math.log(probability), abs=1e-4)


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_the_harness_gets_the_models_own_log_likelihoods(name, http):
    """The requests and the sums are those of lm-evaluation-harness's `local-completions`."""

    def encode(text):
        answer = http.post(f"/models/{name}/tokenize", json={"prompt": text, "add_special_tokens": False})
        return answer.json()["tokens"]

    def loglikelihood(prompt, context_length):
        body = {"model": name, "prompt": [prompt], "temperature": 0, "max_tokens": 1, "logprobs": 1, "echo": True}
        (choice,) = http.post(f"/models/{name}/v1/completions", json=body).json()["choices"]
        return sum(choice["logprobs"]["token_logprobs"][context_length:-1])

    symbols = http.get(f"/models/{name}/tokenizer_info").json()
    assert symbols["eos_token"] == (None if "running" in name else "\n")  # It becomes a stop string.
    (start,) = encode(symbols["bos_token"])
    for context, continuation in [
        ("the cat sees a dog near the", " fox"),  # The likeliest next token is the end symbol.
        ("\nthe  zebra sees\n\nthe", " café likes\n"),
    ]:
        text, ids = context + continuation, encode(context + continuation)
        expected = own_logprob(name, text)
        assert loglikelihood([start, *ids], 1) == pytest.approx(expected, abs=1e-3)
        expected -= own_logprob(name, context)
        assert loglikelihood(ids, len(encode(context))) == pytest.approx(expected, abs=1e-3)
    ids = [start, *encode("the café\n\nthe cat")]
    text = http.post("/detokenize", json={"model": name, "tokens": ids}).json()["prompt"]
    assert (text, encode(text)) == ("<s>the café\n\nthe cat", ids)


def test_an_unknown_character_survives_being_spelled(http):
    ids = http.post("/tokenize", json={"model": "char", "prompt": "a 猫"}).json()["tokens"]
    text = http.post("/detokenize", json={"model": "char", "tokens": ids}).json()["prompt"]
    assert http.post("/tokenize", json={"model": "char", "prompt": text}).json()["tokens"] == ids


def test_the_tokeniser_routes_never_guess_the_model(http):
    assert "word, char" in http.post("/tokenize", json={"prompt": "a"}).json()["error"]
    answer = http.post("/models/word/v1/completions", json={"model": "char", "prompt": [2]})
    assert "different models" in answer.json()["error"]["message"]
    with serving({"lm": language_model(), "mt": good_translator()}) as address:
        assert httpx.post(f"{address}/tokenize", json={"prompt": "the cat"}).json()["count"] == 3


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_every_line_is_scored_at_its_true_place(name, form, client):
    prompt = unicodedata.normalize(form, "\ufeff  the   café\tsees 猫 \r\n\n the zebra  likes")
    answer = client.completions.create(model=name, prompt=prompt, echo=True, max_tokens=0, logprobs=0)
    found = answer.choices[0].logprobs
    assert "".join(found.tokens) == answer.choices[0].text == prompt
    assert found.text_offset == list(accumulate(map(len, found.tokens[:-1]), initial=0))
    assert sum(found.token_logprobs) == pytest.approx(own_logprob(name, prompt), abs=1e-3)
    assert answer.usage.prompt_tokens == answer.usage.total_tokens == len(found.tokens)
    model = language_model(**LANGUAGE_MODELS[name])
    ids = model.tokeniser.encode(prompt.removeprefix("\ufeff").split("\n"), model.stream)[:-1]
    for token, text in zip(ids, found.tokens, strict=True):
        spelled = model.tokeniser.decode([token]).strip()
        if spelled.isascii() and spelled.isalpha() and text:
            assert unicodedata.normalize("NFC", text).strip("\ufeff \t") == spelled


def test_only_running_text_goes_on_from_earlier_lines(client):
    def scores(model, prompt):
        answer = client.completions.create(model=model, prompt=prompt, max_tokens=3, logprobs=0, seed=1)
        return answer.choices[0].logprobs.token_logprobs

    assert scores("word", "the dog sees a fox\nthe") == scores("word", "the")
    assert scores("running", "the dog sees a fox\nthe") != scores("running", "the")


def test_the_token_that_meets_a_stop_string_has_an_entry(client):
    answer = client.completions.create(model="word", prompt="the cat sees", temperature=0, stop="a", logprobs=0)
    (choice,) = answer.choices
    assert (choice.text, choice.logprobs.tokens, answer.usage.completion_tokens) == (" ", [" a"], 1)


def test_streamed_text_waits_for_accents_and_for_stop_strings():
    tokeniser = Characters.of("abce \u0301")

    def released(text, *stops):
        stream, pieces = TextStream(tokeniser, stops=stops), []
        for token in tokeniser.encode_exactly([text])[:-1]:
            stream.add(token)
            pieces.append(stream.release())
            if stream.stopped:
                break
        return [piece for piece in [*pieces, stream.finish()] if piece]

    assert released("aé b") == ["a", "é ", "b"]
    assert released("éce", "e") == ["é", "c"]
    assert released("ababcb", "abc") == ["ab"]
    assert released("cab", "abc") == ["c", "ab"]
    assert "".join(stream_text(tokeniser, tokeniser.encode(["é", "", "b"]))) == "é\n\nb"
    assert list(stream_text(tokeniser, [END])) == []


def test_a_translator_does_not_sample_and_stops_where_it_is_told(client):
    langchain_defaults = {"temperature": 0.7, "top_p": 1, "max_tokens": 256, "n": 1, "frequency_penalty": 0}
    sources = ["1 2 3", "4 5 0 1", "2 2"]
    answer = client.completions.create(model="coded", prompt=sources, **langchain_defaults)
    assert [each.text for each in answer.choices] == [each.text for each in translator().translate(sources)]
    (choice,) = client.completions.create(model="mt", prompt="1 2", stop=["\n", " one"], **langchain_defaults).choices
    assert (choice.text, choice.finish_reason) == ("two", "stop")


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


def test_what_libretranslates_clients_ask_before_they_translate(address):
    """Mastodon and Weblate ask for the languages without their key."""
    assert [each["code"] for each in httpx.get(f"{address}/languages").json()] == ["und", "xx", "yy"]
    settings = httpx.get(f"{address}/frontend/settings").json()
    assert (settings["keyRequired"], settings["charLimit"], settings["filesTranslation"]) == (True, 200_000, False)
    assert LibreTranslateAPI(address, "key").detect("1 2") == [{"confidence": 0, "language": "und"}]
    with pytest.raises(HTTPError, match="403"):
        LibreTranslateAPI(address).detect("1 2")
    with serving({"coded": translator(source_language="xx", target_language="yy")}) as alone:
        assert LibreTranslateAPI(alone).detect("1 2") == [{"confidence": 0, "language": "xx"}]


def test_libretranslates_other_forms(address):
    def ask(**body):
        return httpx.post(f"{address}/translate", json={"target": "en", "api_key": "key"} | body).json()

    answer = ask(q=["1 2", "4 5"], alternatives=2)
    assert answer["translatedText"] == ["two one", "five four"] and list(map(len, answer["alternatives"])) == [2, 2]
    assert len(answer["detectedLanguage"]) == 2
    page = '<p id="a > b" title="4 5">\n<b>1&#32;2</b></p><script>1 2</script><!-- 1 --><p translate=no>1 2'
    expected = page.replace("4 5", "five four").replace("1&#32;2", "two one")
    assert ask(q=page, format="html", source="de") == {"translatedText": expected}
    answer = ask(q=["<p>1 2</p>", "<hr>"], format="html", alternatives=2)
    assert answer["translatedText"] == ["<p>two one</p>", "<hr>"] and list(map(len, answer["alternatives"])) == [2, 0]
    assert "limit of 1,000,000" in ask(q="<hr>" * 10_000, format="html", alternatives=30)["error"]
    assert ask(q="1 2", format=None, alternatives=None, source=None)["translatedText"] == "two one"
    assert ask(q="", format="", source="de") == {"translatedText": ""}
    assert ask() == {"error": "q: Field required."}
    fields = {name: (None, value) for name, value in {"q": "1 2", "target": "en", "api_key": "key"}.items()}
    assert httpx.post(f"{address}/translate", files=fields).json()["translatedText"] == "two one"
