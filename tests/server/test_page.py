"""The page, in Chromium."""

import io
import re
import shutil
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest
from helpers import CAT, blobs, convolve, encoded
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from serving import TOKEN, running

from vgg16.model.labels import named_labels
from vgg16.weights import safetensors_file

expect.set_options(timeout=60_000)
NAMES = [f"<img src=x> {number}" for number in range(10)]
SEND = """([kind, field, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], `${kind}.png`));
    document.dispatchEvent(new (kind == "drop" ? DragEvent : ClipboardEvent)(kind, {[field]: data}));
}"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def url(browser, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    safetensors_file.write(replace(tiny.weights, labels=named_labels(NAMES)), folder / "model.safetensors")
    (folder / "token").write_text(f"\ufeff{TOKEN}\r\n")
    with running(folder / "model.safetensors", "--token-file", folder / "token") as client:
        yield f"{client.base_url}/"


@pytest.fixture
def page(browser, url):
    """At phone width, and signed in by keyboard. It may raise no error, and ask no other server for anything."""
    page, faults = browser.new_page(viewport={"width": 320, "height": 640}, color_scheme="dark"), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith((url, "data:")) or faults.append(request.url))
    page.on("filechooser", lambda chooser: chooser.set_files(CAT))
    page.goto(url)
    expect(page.locator("#token")).to_be_focused()
    page.keyboard.type(TOKEN + "\n")
    expect(page.locator("#choose")).to_be_focused()
    yield page
    page.close()
    assert faults == []


def pixels_of(image):
    return np.asarray(Image.open(io.BytesIO(b64decode(image.get_attribute("src").partition(",")[2]))), float)


def top_five(classifier, image):
    return [re.compile(f"^{NAMES[p.index]}{p.probability:.1%}$") for p in classifier.classify(image).predictions]


def test_a_photo_is_explored_by_keyboard_alone(page, tiny):
    page.keyboard.press("Enter")
    expect(page.locator("#top button")).to_have_text(top_five(tiny, CAT))
    expect(page.locator("#all-time")).to_contain_text("ms")
    assert np.array_equal(pixels_of(page.locator("#crop")), tiny.network_input(CAT))

    first_heat, second = pixels_of(page.locator("#heat")), tiny.classify(CAT).predictions[1].index
    for key in "Tab", "Tab", "Space":
        page.keyboard.press(key)
    expect(page.locator("#heat-caption")).to_contain_text(f"vidence for {NAMES[second]}")
    expect(page.locator("#top [aria-pressed=true]")).to_be_focused()
    assert not np.array_equal(pixels_of(page.locator("#heat")), first_heat)

    for key in ["Tab"] * 7 + ["Enter"]:  # three classes, the field and its button, the input, and conv1_1
        page.keyboard.press(key)
    expect(page.locator(".open")).to_contain_text("conv1_164×64×8224")
    expect(page.locator(".maps figure")).to_have_count(8)
    kernel, bias = tiny.weights["conv1_1"]
    maps = np.maximum(
        convolve(tiny.network_input(CAT)[None, ..., ::-1] - np.array(tiny.weights.mean), kernel, bias), 0
    )[0]
    strongest, tile = maps.mean(axis=(0, 1)).argmax(), page.locator(".maps figure").first
    expect(tile).to_have_text(str(strongest))
    own_map, own_filter = maps[..., strongest], kernel[..., ::-1, strongest]
    assert np.abs(pixels_of(tile.locator("img").first) - 255 * own_map / own_map.max()).max() < 1.5
    assert np.corrcoef(pixels_of(tile.locator(".filter")).ravel(), own_filter.ravel())[0, 1] > 0.999

    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert max(row.bounding_box()["height"] for row in page.locator(".layer").all()) < 45  # no name is wrapped
    assert max(map(int, re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor")))) < 50


def test_drop_paste_any_class_and_a_bad_file(page, tiny):
    page.get_by_role("button", name="fc8").click()
    for seed, (kind, field) in enumerate([("drop", "dataTransfer"), ("paste", "clipboardData")]):
        photo = encoded(blobs(seed), "PNG")
        page.evaluate(SEND, [kind, field, list(photo)])
        expect(page.locator("#status")).to_contain_text(f"{kind}.png: most likely")
        expect(page.locator("#top button")).to_have_text(top_five(tiny, photo))
        expect(page.locator(".inside li").first).to_contain_text(NAMES[tiny.classify(photo).predictions[0].index])
    for typed, place, text in (NAMES[7], "#heat-caption", NAMES[7]), ("yak", "#class-problem", "no class 'yak'"):
        page.fill("#other-name", typed)
        page.keyboard.press("Enter")
        expect(page.locator(place)).to_contain_text(text)
    page.set_input_files("#file", {"name": "<b>a.jpg", "mimeType": "image/jpeg", "buffer": CAT.read_bytes()[:3000]})
    expect(page.locator("#problem")).to_have_text("Can't use <b>a.jpg: file is cut short")
    expect(page.locator("#answer")).to_be_hidden()
    expect(page.locator(".inside img")).to_have_count(0)
