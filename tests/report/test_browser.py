"""The report in Chromium, without a network."""

import io
import shutil

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from dropvae.plots.style import clock
from dropvae.report.page import Bullets, Frame, Picture, Player, Section, Table, write_page

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND"
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[offline])


@pytest.fixture
def page(browser):
    page, trouble = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda r: r.url.endswith(".html") or trouble.append(r.url[:80]))
    yield page
    page.close()
    assert trouble == []


def test_the_report_stands_alone_and_its_controls_work(page, finished, tmp_path):
    shutil.copy(finished.output.root / "report.html", tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("h2").first.inner_text() == "Findings"
    onset = clock(round(finished.summary["runs"]["half"]["onset_s"] / 60) * 60)
    assert f"In half, rain sets in at {onset}" in page.locator("li").first.inner_text()

    shown, pictures = page.locator(".frame img:visible"), set()
    times = [clock(snapshot.time_s) for snapshot in finished.output.encoded("base")]
    page.get_by_role("combobox").select_option("base")
    page.get_by_role("slider").press("Home")
    for time in times:
        assert shown.get_attribute("alt") == f"base, {time}"
        assert page.locator("output").inner_text() == time
        pictures.add(shown.get_attribute("src"))
        page.get_by_role("slider").press("ArrowRight")
    assert len(pictures) == len(times)
    page.get_by_role("combobox").select_option("half")
    assert shown.get_attribute("alt") == f"half, {times[-1]}"

    widths = page.locator("img[src]").evaluate_all(
        "all => Promise.all(all.map(i => i.decode().then(() => i.naturalWidth)))"
    )
    assert len(widths) > 15
    assert min(widths) > 500
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_names_stay_text_and_switching_keeps_the_nearest_time(page, tmp_path):
    name, png = """</script><i title="'">{{ 1 }} &amp; é""", io.BytesIO()
    Image.new("RGB", (4, 4)).save(png, "PNG")
    picture = Picture(png.getvalue(), name)
    series = {
        "plain": [Frame(t, f"{t}", [picture]) for t in (0, 10, 20)],
        name: [Frame(t, f"{name} {t}", [picture]) for t in (1, 3, 5, 7, 9, 30)],
    }
    blocks = [name, Bullets([name]), Table([name], [[name]], name), picture, Player(series)]
    write_page(tmp_path / "page.html", name, [Section(name, blocks)], name)
    page.goto((tmp_path / "page.html").as_uri())
    assert page.locator("i").count() == 0
    for tag in ("h1", "h2", "nav a", "main p", "li", "th", "td", "caption", "figcaption"):
        assert page.locator(tag).first.text_content() == name
    page.get_by_role("combobox").select_option(label=name)
    assert page.locator("output").text_content() == f"{name} 9"
