"""The report as a reader meets it, in each browser that is installed with its driver."""

import csv
import os
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest
from helpers import CAT, blobs, photo_folder, run
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from vgg16 import write_report
from vgg16.images.folders import read_path_list
from vgg16.images.loading import load_picture
from vgg16.inference.results import Prediction, Result
from vgg16.model.labels import imagenet_labels
from vgg16.output.choice import FORMATS
from vgg16.output.report import open_report, thumbnail, write_listing
from vgg16.output.report_links import Links

pytestmark = pytest.mark.usefixtures("workdir")

LABELS = imagenet_labels()
DOGS, TERRIERS, CATS = range(151, 269), range(179, 204), range(281, 286)
HOG, CATAMARAN, HOT_DOG, CRANES, LONG_NAME = 341, 484, 934, (134, 517), 180


class Page:
    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    def open(self, file):
        self.driver.get("about:blank")
        self.driver.get(Path(file).absolute().as_uri())

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def each(self, selector, expression):
        """For each element `e` that can be seen."""
        found = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        return self.driver.execute_script(f"return {found}.map(e => {expression})", selector)

    def texts(self, selector):
        return self.each(selector, "e.innerText")

    def counts(self):
        return self.each("nav button", "[e.firstChild.textContent, e.lastChild.textContent]")

    def paste(self, selector, text):
        """Far quicker than typing, which filters after each key."""
        script = "const [e, text] = arguments; e.value = text; e.dispatchEvent(new Event('input', {bubbles: true}))"
        self.driver.execute_script(script, self.one(selector), text)

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def choose(self, name):
        self.driver.find_element(By.XPATH, f"//nav//button[not(@hidden)][span[1] = '{name}']").click()

    def saved_list(self):
        file = self.downloads / "photos.txt"
        file.unlink(missing_ok=True)
        self.one("#save").click()
        WebDriverWait(self.driver, 30, 0.05).until(
            lambda _: os.listdir(self.downloads) == [file.name] and file.stat().st_size
        )
        return read_path_list(file.read_bytes())


def installed(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def page(request, tmp_path_factory):
    """Each driver is named, so Selenium looks for none on the network."""
    downloads = tmp_path_factory.mktemp("downloads")
    if request.param == "chromium":
        options = webdriver.ChromeOptions()
        options.binary_location = installed("chromium")
        for flag in "--headless", "--no-sandbox", "--disable-dev-shm-usage":
            options.add_argument(flag)
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
        driver = webdriver.Chrome(options, webdriver.ChromeService(installed("chromedriver")))
    else:
        options = webdriver.FirefoxOptions()
        options.binary_location = installed("firefox-esr", "firefox")
        options.add_argument("--headless")
        options.set_preference("browser.download.folderList", 2)
        options.set_preference("browser.download.dir", str(downloads))
        options.set_preference("browser.download.alwaysOpenPanel", False)
        driver = webdriver.Firefox(options, webdriver.FirefoxService(installed("geckodriver")))
    with driver:
        driver.set_window_size(1280, 800)
        yield Page(driver, downloads)


def result_for(path, classes, probability, unfamiliar=False):
    shares = [probability, *[(1 - probability) / 5] * (len(classes) - 1)]
    predictions = (Prediction(i, LABELS[i].id, LABELS[i].name, p) for i, p in zip(classes, shares, strict=True))
    return Result(path, tuple(predictions), None, unfamiliar)


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """One run's page, and the rows of its CSV file. Each photo has a terrier among its lesser guesses."""
    folder, rng = tmp_path_factory.mktemp("collection"), random.Random(0)
    answers = [151, 162, 179, 182, 191, 207, 281, 283, HOG, CATAMARAN, HOT_DOG, *CRANES, LONG_NAME]
    results = [
        result_for(f"terrier cat/{n:03}.jpg", [rng.choice(answers), 184], rng.uniform(0.2, 1), n % 20 == 0)
        for n in range(240)
    ]
    results += [
        result_for("terrier cat/cafe\u0301_au  lait.jpg", [HOG, 184], 0.29),
        result_for("terrier cat/limit.jpg", [HOG, 184], 0.899996),
        Result("terrier cat/broken_café.jpg", error="file is empty"),
    ]
    jpeg = thumbnail(load_picture(blobs(0)))
    with (
        open_report(folder / "report.html", LABELS) as report,
        open(folder / "results.csv", "wb") as file,
        FORMATS["csv"](2, True).writer(file, "the results") as writer,
    ):
        for result in results:
            report.add(result, jpeg)
            writer.write(result)
    with open(folder / "results.csv", encoding="utf-8-sig", newline="") as file:
        return folder / "report.html", [row for row in csv.DictReader(file) if not row["error"]]


def is_unfamiliar(row):
    return row["unfamiliar"].lower() in ("true", "1", "yes")


@pytest.fixture
def paths_in_csv(page, collection):
    """Opens the page, and gives the function that says what it should show."""
    page.open(collection[0])

    def paths(classes, least=0, most=1):
        familiar = [row for row in collection[1] if not is_unfamiliar(row) and int(row["index_1"]) in classes]
        return [row["path"] for row in familiar if least <= float(row["probability_1"]) <= most]

    return paths


def test_search_matches_the_answer_and_its_groups_only(page, paths_in_csv):
    searches = {"terrier": TERRIERS, "Dogs": DOGS, "cat": CATS, "hot_dog": [HOT_DOG], "catam": [CATAMARAN]}
    for text, classes in searches.items():
        page.paste("#search", text)
        assert page.texts(".path") == paths_in_csv(classes) != []


def test_search_finds_a_files_own_name_however_it_is_encoded(page, paths_in_csv):
    page.paste("#search", "CAFÉ")
    assert page.texts(".path") == ["terrier cat/cafe\u0301_au  lait.jpg"]
    assert page.texts("#failed li") == ["terrier cat/broken_café.jpg: file is empty"]
    page.paste("#search", "café au lait")
    assert len(page.texts(".path")) == 1 and not page.texts("#failed")


def test_counts_are_by_word_and_keep_unfamiliar_photos_apart(page, collection, paths_in_csv):
    unfamiliar = [row["path"] for row in collection[1] if is_unfamiliar(row)]
    groups = {"dog": DOGS, "cat": CATS, "other animal": [HOG], "boat": [CATAMARAN], "food": [HOT_DOG], "bird": [134]}
    expected = {name: len(paths_in_csv(classes)) for name, classes in (groups | {"other": [517]}).items()}
    assert {name: int(count) for name, count in page.counts()} == expected | {"unfamiliar": len(unfamiliar)}
    page.choose("cat")
    assert ["Persian cat", str(len(paths_in_csv([283])))] in page.counts()
    page.choose("unfamiliar")
    assert page.texts(".path") == unfamiliar and "unlike every class" in page.one("#unfamiliar").text


def test_a_chosen_label_outlasts_other_filters_and_stays_in_sight(page, paths_in_csv):
    page.choose("other animal")
    page.one("#most").send_keys("90")  # passes through 9, which no photo meets
    page.paste("#least", "29")
    assert page.texts(".path") == paths_in_csv([HOG], 0.29, 0.9)
    page.paste("#most", "")
    page.paste("#least", "90")
    assert page.texts(".path") == page.saved_list() == paths_in_csv([HOG], 0.9)
    page.paste("#search", "zebra")
    assert (page.texts("#chosen"), page.counts()) == (["other animal ×"], [["other animal", "0"]]) and page.texts(
        "#nothing"
    )
    page.one("#clear").click()
    assert page.one("#count").text == "242 of 242 photos" and not page.texts("#chosen, #nothing")
    assert len(page.texts(".path")) == 200 and len(page.saved_list()) == 242


def test_filtering_starts_from_the_top(page, paths_in_csv):
    page.one("#more").click()
    assert len(page.texts(".path")) == 242 and page.driver.execute_script("return scrollY") > 1000
    page.paste("#least", "1")
    assert page.driver.execute_script("return scrollY") == 0


def test_back_and_reload_keep_the_boxes_and_the_photos_together(page, paths_in_csv):
    page.choose("dog")
    page.paste("#search", "terrier")
    page.paste("#least", "50")
    page.driver.get(CAT.as_uri())
    for move in page.driver.back, page.driver.refresh:
        move()
        assert page.each("header input", "e.value") == ["terrier", "50", ""] and page.texts("#chosen") == ["dog ×"]
        assert page.texts(".path") == paths_in_csv(TERRIERS, 0.5)


def test_the_keyboard_keeps_its_place(page, workdir):
    [photo] = photo_folder(workdir, 1)
    with open_report("report.html", LABELS) as report:
        for index in *DOGS, *CATS:
            report.add(result_for(photo.name, [index], 0.9), None)
    page.open("report.html")
    page.one("#search").click()
    page.press(Keys.TAB * 4, Keys.ENTER, Keys.DOWN, Keys.ENTER)
    assert page.texts("nav :focus span") == ["affenpinscher", "1"] and len(page.texts(".path")) == 1
    page.press(Keys.TAB)
    assert page.texts("article :focus .path") == [photo.name]


@pytest.mark.parametrize("width", [430, 1280])
def test_no_answer_is_cut_off(page, collection, width):
    """In a frame, since a browser's window can't be as narrow as a phone."""
    frame = collection[0].with_name("frame.html")
    frame.write_text(f'<iframe src="report.html" width="{width}" height="700" frameborder="0"></iframe>')
    page.open(frame)
    page.driver.switch_to.frame(0)
    assert LABELS[LONG_NAME].name in page.texts("article .line span")
    assert not any(page.each("html, article, .line, .line span", "e.scrollWidth > e.clientWidth"))


def test_names_stay_text_and_links_and_lists_are_exact(page, workdir):
    os.makedirs("photos/<")
    os.mkdir("pages")
    names = ["photos/</script><img src=x onerror=document.title=1> 猫 #1?%41.png", "photos/a\tcafé.png"]
    for name in names:
        blobs(0).save(name)
    Path("photos/<b>bad.jpg").touch()
    assert run("classify", "photos", "--report", "pages/report.html").returncode == 1
    assert workdir.name not in Path("pages/report.html").read_text()
    page.open("pages/report.html")
    page.one("summary").click()
    assert page.texts("#failed li") == ["photos/<b>bad.jpg: file is empty"]
    assert Counter(page.texts(".path")) == Counter([names[0], "photos/a\\tcafé.png"])
    assert page.each("img", "e.naturalWidth") == [160, 160] and len(page.texts("article .line")) == 10
    assert sorted(page.saved_list()) == names
    for link in page.each("article a", "e.href"):
        page.driver.get(link)
        assert page.each("img", "e.naturalWidth") == [96]


def test_a_page_saved_elsewhere_names_no_folder_and_links_once_told_it(page, workdir, tiny, tmp_path_factory):
    photo_folder(workdir / "photos", 1)
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "report.html"
    write_report(tiny, ["photos/000.png"], elsewhere)
    assert workdir.name not in elsewhere.read_text()
    page.open(elsewhere)
    assert not page.texts("article a")
    page.paste("#folder", str(workdir))
    page.one("article a").click()
    WebDriverWait(page.driver, 30, 0.05).until(lambda _: page.each("img", "e.naturalWidth") == [96])


def test_a_link_is_the_route_from_the_page(workdir, monkeypatch):
    [photo] = photo_folder(workdir / "a" / "photos", 1)
    monkeypatch.chdir("a/photos")
    assert Links("../../r.html").fields_for(str(photo)) == {"link": photo.as_uri()}
    assert Links("../r.html").fields_for("../photos/000.png") == {"link": "photos/000.png"}
    assert Links("x/y/r.html").fields_for("./000.png") == {"link": "../../000.png"}
    assert Links("r.html").fields_for("s3://bucket/000.png") == Links("r.html").fields_for(None) == {}


def test_a_listing_keeps_its_order_and_shows_its_notes(page, tiny):
    rows = [(Result(str(CAT), (Prediction(1, "", "rose", 0.2),)), "<b>first"), (Result(str(CAT)), "second")]
    write_listing("report.html", tiny.weights.labels, [*rows, (Result("gone.jpg"), "third")], "Suspects")
    page.open("report.html")
    assert page.texts("h1, .note") == [
        "Suspects",
        "<b>first",
        "second",
        "third (no picture: no such file or directory)",
    ]
    assert page.counts() == [["rose", "1"]] and page.each("img", "e.naturalWidth") == [160, 160]
    page.paste("#search", "second")
    assert page.texts(".note") == ["second"]


def test_ten_thousand_photos(page):
    with open_report("report.html", LABELS) as report:
        for number in range(10_000):
            report.add(result_for(f"photo-{number}.jpg", [(638, 639, 1, 1)[number % 4]], number / 10_000), None)
    page.open("report.html")
    page.paste("#least", "90")
    page.choose("clothing")
    assert page.counts() == [["clothing", "500"], ["maillot", "250"], ["maillot", "250"], ["sea life", "500"]]
    assert page.one("#count").text == "500 of 10,000 photos"


@pytest.mark.parametrize("name", ["a.jpg", "a.gif"])
def test_a_thumbnail_carries_no_comment_from_its_photo(name):
    blobs(0).save(name, comment=b"taken at 1 Private Road")
    assert b"Private Road" in Path(name).read_bytes()
    assert b"Private Road" not in thumbnail(load_picture(name, 160, None))
