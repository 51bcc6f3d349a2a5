"""Uses the page as a reader does. `opened` also fails a test on any console message or request."""

import re
from contextlib import ExitStack
from dataclasses import replace
from itertools import combinations

import pytest
from playwright.sync_api import expect
from support.browser import chromium, opened, settle
from support.made_up_profiles import MS, bare, diamond, pipeline
from support.small_models import scaling

from togi.analyze import profile_model
from togi.analyze.page import render
from togi.analyze.profile import Kernel

STEM, SLOW, QUICK, JOIN = range(4)
MISSING_VALUES = "NaN|undefined|Infinity"
MARKUP = "</script><b><!--\"'$data`"


@pytest.fixture(scope="module")
def tab():
    with chromium() as launched:
        yield launched


@pytest.fixture
def show(tab, tmp_path):
    def show(*profiles, **options):
        path = tmp_path / "report.html"
        path.write_text(render(*profiles), encoding="utf-8")
        return pages.enter_context(opened(tab, path, **options))

    with ExitStack() as pages:
        yield show


def mark(page, view, kernel):
    return page.locator(f'.{view} [data-kernel="{kernel}"]')


def kernels(page, selector):
    return page.locator(selector).evaluate_all("marks => marks.map(mark => Number(mark.dataset.kernel))")


def box(element):
    settle(element.page)
    return element.bounding_box()


def middle(element):
    found = box(element)
    return found["x"] + found["width"] / 2, found["y"] + found["height"] / 2


def on_timeline(page, fraction, thread):
    """A point that far through the time in view. The plot starts 62 pixels in and 22 down, in rows of 26."""
    found = box(page.locator(".timeline .surface"))
    return found["x"] + 62 + fraction * (found["width"] - 62 - 16), found["y"] + 22 + 26 * thread + 12


def test_a_click_in_any_view_shows_the_kernel_in_all(show):
    page = show(diamond())
    details = page.locator(".details")
    assert kernels(page, ".graph .node.critical") == [STEM, SLOW, JOIN]
    assert kernels(page, '.node[data-heat="7"]') == [SLOW]
    assert kernels(page, '.node[data-heat="2"]') == [QUICK]
    expect(details).to_be_hidden()

    mark(page, "graph", SLOW).click()
    for fact in (
        "net/slow_source",
        "float32[1, 8, 14, 14]",
        "channels last",
        "vector(i2)",
        "AVX2",
        "vfmadd231ps",
    ):
        expect(details).to_contain_text(fact, use_inner_text=True)
    assert kernels(page, ".selected") == [SLOW] * 5

    page.mouse.click(*on_timeline(page, 0.22, thread=1))
    expect(details).to_contain_text("openclIt was asked for")
    details.get_by_role("button", name="join").click()
    assert set(kernels(page, ".selected")) == {JOIN}

    for view, kernel in [("kernels", STEM), ("treemap", SLOW), ("roofline", QUICK), ("arena", STEM)]:
        mark(page, view, kernel).click()
        assert kernels(page, ".graph .selected") == [kernel]
    details.get_by_label("Close").click()
    assert not kernels(page, ".selected")


def test_search_and_findings_pick_kernels_out(show):
    page = show(diamond())
    page.keyboard.type("/conv NET/")
    expect(page.locator(".search output")).to_have_text("2 found")
    assert kernels(page, ".graph .faded") == [QUICK, JOIN]
    assert kernels(page, ".kernels tbody tr:visible") == [SLOW, STEM]
    for expected in (STEM, SLOW, STEM):
        page.keyboard.press("Enter")
        assert kernels(page, ".graph .selected") == [expected]
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    assert not kernels(page, ".faded, .selected, tr[hidden]")

    expect(page.locator(".finding .cost")).to_have_text(["4 ms lost, 40%", "2 ms lost, 20%"])
    expect(page.locator(".finding .next").first).to_have_text("Next: Run togi tune.")
    page.get_by_role("button", name="One thread works").click()
    assert kernels(page, ".graph .faded") == [SLOW, QUICK]
    page.locator(".findings").get_by_role("button", name="slow").click()
    assert kernels(page, ".graph .selected") == [SLOW]


def test_the_graph_zooms_and_pans_by_pointer_and_keys(show):
    page = show(diamond())
    node = mark(page, "graph", SLOW)
    fitted = box(node)
    page.locator(".graph").get_by_label("Zoom in").click()
    assert box(node)["width"] == pytest.approx(1.5 * fitted["width"], rel=0.02)
    page.mouse.move(*middle(node))
    for _ in range(3):
        page.mouse.wheel(0, -200)
    assert box(node)["width"] > 3 * fitted["width"]

    x, y = middle(node)
    page.mouse.down()
    page.mouse.move(x + 30, y, steps=2)
    page.mouse.up()
    assert middle(node)[0] != x
    assert not kernels(page, ".selected")

    page.keyboard.press("0")
    assert box(node) == fitted
    page.keyboard.type("nnp")
    assert kernels(page, ".graph .selected") == [STEM]


def test_zooming_the_timeline_fades_what_ran_at_other_times(show):
    page = show(diamond())
    expect(page.locator(".timeline")).to_contain_text("1.05 of 2 threads at work")
    page.mouse.move(*on_timeline(page, 0.9, thread=0))
    expect(page.get_by_role("tooltip")).to_have_text("join3 ms on thread 0, from 7 ms")
    for _ in range(4):
        page.mouse.wheel(0, -200)
    expect(page.locator(".graph .faded")).to_have_count(3)
    assert JOIN not in kernels(page, ".graph .faded")
    mark(page, "graph", STEM).click()
    expect(mark(page, "graph", JOIN)).to_contain_class("faded")
    page.locator(".timeline").get_by_label("Fit", exact=True).click()
    expect(page.locator(".faded")).to_have_count(0)


def test_the_table_sorts(show):
    page = show(diamond())
    rows = ".kernels tbody tr"
    assert kernels(page, rows) == [SLOW, JOIN, STEM, QUICK]
    page.locator(".kernels th").get_by_text("Time").click()
    assert kernels(page, rows) == [QUICK, STEM, JOIN, SLOW]
    page.locator(".kernels th").get_by_text("Name").press("Enter")
    assert kernels(page, rows) == [JOIN, QUICK, SLOW, STEM]
    expect(page.locator(".kernels th[aria-sort]")).to_have_attribute("aria-sort", "ascending")


def test_the_charts_are_to_scale(show):
    profile = diamond()
    page = show(profile)

    def attributes(element, *names):
        return [float(element.get_attribute(name)) for name in names]

    tiles = [
        attributes(mark(page, "treemap", n).locator("rect"), "x", "y", "width", "height") for n in range(4)
    ]
    whole = sum(width * height for _, _, width, height in tiles)
    for kernel, (_, _, width, height) in zip(profile.kernels, tiles, strict=True):
        assert width * height / whole == pytest.approx(kernel.seconds / (10.5 * MS), abs=0.02)
    for (x0, y0, w0, h0), (x1, y1, w1, h1) in combinations(tiles, 2):
        assert min(x0 + w0, x1 + w1) - max(x0, x1) < 0.01 or min(y0 + h0, y1 + h1) - max(y0, y1) < 0.01

    # 20, 5 and 2 Gop/s under a roof of 80, on a logarithmic axis
    quick, stem, slow = (attributes(mark(page, "roofline", n), "cy")[0] for n in (QUICK, STEM, SLOW))
    roof = float(page.locator(".roofline .roof").last.get_attribute("points").split(",")[-1])
    assert roof < quick < stem < slow
    assert quick - roof == pytest.approx(stem - quick)

    first, second = (attributes(mark(page, "arena", n), "width", "height") for n in (STEM, SLOW))
    assert [a / b for a, b in zip(first, second, strict=True)] == pytest.approx([7 / 8, 2])
    expect(page.locator(".arena")).to_contain_text("6 KiB of 8 KiB live at most")
    expect(page.locator(".scaling")).to_contain_text(re.compile("1.50×.*Cores share nothing"))


def test_names_stay_text(show):
    profile = replace(diamond(MARKUP), name=MARKUP + "\udcff")
    page = show(profile, profile)
    for kernel in (QUICK, SLOW):
        mark(page, "graph", kernel).first.click()
    expect(page.locator(".details h2")).to_have_text("A: slow" + MARKUP)
    expect(page.locator(".details .assembly")).to_contain_text(MARKUP)
    mark(page, "arena", STEM).first.hover()
    expect(page.get_by_role("tooltip")).to_contain_text("stem_out" + MARKUP)
    page.get_by_label("Search").fill("</script><b>")
    expect(page.locator(".search output")).to_have_text("8 found")
    assert page.title().startswith(MARKUP)
    assert page.locator("b").count() == 0
    assert page.locator("script").count() == 2


def test_two_profiles_lie_side_by_side(show):
    first = diamond()
    stem, slow, quick, join = first.kernels
    fused = replace(slow, name="fused", nodes=stem.nodes + slow.nodes, seconds=1.5 * MS)
    page = show(first, bare([fused, quick, join]))

    expect(page.locator(".comparison h2")).to_have_text("B is 2.00× as fast as A")
    cells = page.locator(".comparison tbody tr").first.locator("td")
    expect(cells).to_have_text(["stemslow", "7 ms", "fused", "1.5 ms", "−5.5 ms", "0.21×"])
    left, right = (page.get_by_label(f"Graph of {letter}") for letter in "AB")
    assert box(left)["y"] == box(right)["y"]
    right.locator('[data-kernel="0"]').click()
    expect(page.locator(".details h2")).to_have_text("B: fused")
    assert kernels(left, ".selected") == [STEM, SLOW]


def test_a_measured_profile(show):
    profile = profile_model(scaling(), threads=2, seconds=0.05)
    page = show(profile)
    page.locator(".node").first.click()
    expect(page.locator(".details h2")).to_have_text(profile.kernels[0].name)
    expect(page.locator(".details .assembly")).to_contain_text("ret")
    assert not re.search(MISSING_VALUES, page.locator("main").inner_html())


def test_a_flow_shows_its_frames(show):
    page = show(pipeline(items=9))
    expect(page.locator(".summary")).to_contain_text("frames a second900")
    expect(mark(page, "graph", 0)).to_contain_text("Python")
    page.mouse.move(*on_timeline(page, 0.45, thread=1))
    expect(page.get_by_role("tooltip")).to_contain_text("detectFrame 3")


def test_the_theme_follows_the_system_and_the_switch_in_a_narrow_window(show):
    page = show(diamond("_with_a_long_name" * 8), width=360, color_scheme="dark")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    painted = page.locator("canvas").evaluate("canvas => canvas.toDataURL()")
    page.get_by_label("light and dark").click()
    expect(page.locator("html")).to_have_css("color-scheme", "light")
    settle(page)
    assert page.locator("canvas").evaluate("canvas => canvas.toDataURL()") != painted
    mark(page, "graph", SLOW).click()
    expect(page.locator(".details")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("only", [[], [Kernel("idle", 0, calls=0)]], ids=["no kernel", "no time"])
def test_a_profile_with_next_to_nothing_in_it(show, only):
    page = show(bare(only))
    page.locator(".graph .surface").press("n")
    assert kernels(page, ".graph .selected") == list(range(len(only)))
    expect(page.locator(".findings")).to_contain_text("Nothing stands out.")
    assert not re.search(MISSING_VALUES, page.locator("main").inner_html())
