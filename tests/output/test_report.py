import os
import shutil
from pathlib import Path

import pytest
from helpers import CAT, blobs, run
from playwright.sync_api import expect, sync_playwright

from vgg16.images.loading import load_picture
from vgg16.inference.results import Prediction, Result
from vgg16.output.report import open_report, thumbnail, write_listing

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.fixture(scope="module")
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def test_names_in_the_report_stay_text(page, workdir):
    os.makedirs("photos/<")
    blobs(0).save("photos/</script><img src=x onerror=document.title=1> 猫.png")
    Path("photos/<b>bad.jpg").touch()
    assert run("classify", "photos", "--report", "report.html").returncode == 1
    page.goto((workdir / "report.html").as_uri())
    expect(page.locator("article p")).to_have_text("photos/</script><img src=x onerror=document.title=1> 猫.png")
    expect(page.locator("#failed li")).to_have_text("photos/<b>bad.jpg: file is empty")
    expect(page.locator("article .line")).to_have_count(5)
    assert page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)") == [160]


def test_search_filter_and_counts_at_ten_thousand_photos(page, workdir):
    jpeg = thumbnail(load_picture(CAT))
    with open_report("report.html") as report:
        for number in range(10_000):
            index, name = [(134, "crane"), (517, "crane"), (1, "goldfish"), (1, "goldfish")][number % 4]
            report.add(Result(f"photo-{number}.jpg", (Prediction(index, "", name, number / 10_000),)), jpeg)
    page.goto((workdir / "report.html").as_uri())
    expect(page.locator("nav button")).to_have_text(["goldfish5,000", "crane2,500", "crane2,500"])
    page.click("#more")
    expect(page.locator("article")).to_have_count(400)
    page.fill("#least", "90")
    expect(page.locator("#count")).to_have_text("1,000 of 10,000 photos")
    page.click("nav button")
    expect(page.locator("#count")).to_have_text("500 of 10,000 photos")
    page.fill("#search", "PHOTO-9998")
    expect(page.locator("article p")).to_have_text(["photo-9998.jpg"])


def test_a_listing_keeps_its_order_and_shows_its_notes(page, workdir, tiny):
    rows = [(Result(str(CAT), (Prediction(1, "", "rose", 0.2),)), "<b>first"), (Result(str(CAT)), "second")]
    write_listing("report.html", tiny.weights, [*rows, (Result("gone.jpg"), "third")], "Suspects")
    page.goto((workdir / "report.html").as_uri())
    expect(page.locator(".note")).to_have_text(["<b>first", "second", "third (no picture: no such file or directory)"])
    expect(page.locator("h1")).to_have_text("Suspects")
