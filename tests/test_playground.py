"""The page, driven in headless Chromium."""

import shutil

import pytest
from conftest import TINY, good_translator, language_model, sentences, serving
from playwright.sync_api import expect, sync_playwright

import nextword

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH.")
MARKUP = "<img/src=x/onerror=alert(1)>"
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


@pytest.fixture(scope="module")
def address():
    odd = [("یہ بلی ہے", f"ایک {MARKUP} دو تین چار پانچ سات آٹھ نو دس گیارہ بارہ تیرہ")] * 20
    models = {"lstm": language_model(), "ngram": language_model("ngram"), "mt": good_translator()}
    models[MARKUP] = nextword.train_language_model([odd[0][1]], tokens="word", steps=30, **TINY)
    models["urdu"] = nextword.train_translator(odd, tokens="word", steps=60, **TINY)
    with serving(models) as address:
        yield address


@pytest.fixture
def page(browser, address):
    """Any script error, or any request to another place, fails the test."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith((address, "data:")) or faults.append(request.url))
    page.goto(address)
    yield page
    assert not faults and not page.locator("img[src^=x]").count()
    expect(page.locator("#problem")).to_be_empty()
    page.close()


def test_writing_by_keyboard_with_two_models(page):
    text, first = page.locator("#text"), page.locator("#columns article").first
    expect(text).to_be_focused()
    page.keyboard.type("the cat sees ")
    for column, model in zip(page.locator("#columns article").all(), ("lstm", "ngram"), strict=True):
        expect(column.locator(".next bdi")).to_have_text(
            [word for word, _ in language_model(model).predict("the cat sees", 8)]
        )
    bits = [f"{each.surprisal:.1f}" for each in language_model().score("the cat sees", words=True).words]
    expect(first.locator(".surprisal small")).to_have_text(bits)
    page.keyboard.press("Tab")
    expect(text).to_have_value("the cat sees a ")
    page.keyboard.type("ca")
    completions = [word for word, _ in language_model().predict("the cat sees a ca", 8, partial=True)]
    expect(first.locator(".next bdi")).to_have_text(completions)
    page.keyboard.press("ArrowDown"), page.keyboard.press("Tab")
    expect(text).to_have_value(f"the cat sees a {completions[1]} ")
    page.keyboard.press("Escape"), page.keyboard.press("Tab")
    expect(page.get_by_label("Temperature")).to_be_focused()


def test_generation_follows_its_controls(page):
    page.fill("#text", "the cat")
    page.get_by_label("Top-k").fill("1")
    page.click("#generate")
    expect(page.locator(".sample")).to_have_text(
        [language_model(arch).generate("the cat", top_k=1).text for arch in ("lstm", "ngram")]
    )


def test_a_translation_its_attention_and_its_tree(page):
    page.get_by_role("link", name="Translate").click()
    page.fill("#source", "1 2 3")
    output = good_translator().translate("1 2 3", beam=4, n_best=4, trace=True)
    expect(page.locator("#outputs li")).to_have_count(4)
    expect(page.locator("#attention th[scope=row]")).to_have_text(["three", "two", "one", "</s>"])
    expect(page.locator("#tree .nw-best .nw-token")).to_have_text(["three", "two", "one", "</s>"])
    for kind in ("kept", "finished"):
        expect(page.locator(f"#tree svg .nw-{kind}")).to_have_count(
            sum(len(getattr(step, kind)) for step in output.trace)
        )
    expect(page.locator("#tree [data-step='2'] .nw-dropped")).to_have_count(4)
    page.locator("#step").press("Home"), page.keyboard.press("ArrowRight")
    expect(page.locator("#tree [data-step]:not(.later)")).to_have_count(2)
    page.click("#play")
    expect(page.locator("#tree [data-step='3']")).to_be_visible()


def test_a_models_settings_curves_and_neighbours(page):
    page.get_by_role("link", name="Models").click()
    expect(page.locator("#settings")).to_contain_text(f"parameters{language_model().info()['parameters']:,}")
    expect(page.get_by_alt_text("Learning curves")).to_be_visible()
    page.fill("#word", "dog")
    expect(page.locator("#neighbours bdi")).to_have_text([word for word, _ in language_model().neighbours("dog")])
    page.select_option("#described", "ngram")
    expect(page.locator("#embedding")).to_be_hidden()


def test_right_to_left_text_and_markup_at_phone_width_in_the_dark(page):
    page.set_viewport_size({"width": 360, "height": 700})
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light

    def check(selector, count):
        expect(page.locator(selector)).to_have_count(count)
        first, second = (page.locator(selector).nth(place).bounding_box()["x"] for place in (0, 1))
        assert first > second and page.evaluate("document.documentElement.scrollWidth") <= 360

    page.select_option("#first", MARKUP), page.select_option("#second", "")
    page.fill("#text", "دو ایک <im")
    check(".surprisal span", 3)
    expect(page.locator(".next")).to_contain_text(MARKUP)
    page.get_by_role("link", name="Translate").click()
    page.select_option("#translator", "urdu")
    page.fill("#source", "یہ بلی ہے")
    check("#attention th[scope=col]", 4), check("#tree .nw-best rect", 14)
    for view in ("#outputs", "#attention", "#tree"):
        expect(page.locator(view)).to_contain_text(MARKUP)


def test_the_page_asks_for_the_key(browser):
    with serving({"lm": nextword.train_language_model(sentences(20), arch="ngram")}, api_key="open") as address:
        page = browser.new_page()
        page.goto(address)
        page.get_by_label("API key").fill("open"), page.keyboard.press("Enter")
        expect(page.locator(".next bdi").first).to_have_text("the")
        page.close()
