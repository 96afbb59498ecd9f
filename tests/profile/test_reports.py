"""The page and the terminal, on made-up profiles."""

import io
import itertools
import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.ops.gemm.op import Gemm
from mxfp4_bundle.ops.gemm.shape import Shape
from mxfp4_bundle.ops.registry import GEMM
from mxfp4_bundle.profile import CaseProfile, LaunchProfile, Profile
from mxfp4_bundle.profile.results import InstructionCost, LineCost
from mxfp4_bundle.report import charts
from mxfp4_bundle.report.console import console
from mxfp4_bundle.report.page import render_page
from mxfp4_bundle.report.profiles import print_profile, summarize
from mxfp4_bundle.timing.parameters import load_parameters

SHAPES = list(GEMM.benchmark_seeds)
MARKUP = '"><script>alert(1)</script>[bold]{{ 1 }}&amp;'
LINE = "gemm.hip:1"
LAUNCH = LaunchProfile(
    "gemm",
    (90, 1, 1),
    (256, 1, 1),
    instructions=1_000_000,
    is_sampled=False,
    span_us=2,
    bound="instruction issue",
    instruction_classes={"vector": 1_000_000},
    vector_registers=40,
    scalar_registers=24,
    spills=0,
    lds_bytes=0,
    waves_per_simd=8,
    compute_units=90,
    l1_fill_bytes=0,
    memory_bytes=0,
    bank_conflict_cycles=0,
    activities={"issuing": 1},
    resources={"MFMA": 0.1},
    costliest_lines=[LineCost("gemm.hip:1", 1, 1_000_000)],
    timeline=[
        (8, "issuing", 0, 0.5, LINE),
        (8, "memory wait", 0.5, 2, LINE),
        (9, "issuing", 1, 2, LINE),
    ],
    lines=[LineCost(LINE, 1, 1_000_000, "c[i] = a[i] < 0;", "memory wait", 77)],
    code=[InstructionCost(LINE, "s_waitcnt vmcnt(0)", 1, 1_000_000)],
)


def profile(*times, file="ours.py", shapes=SHAPES):
    failure = [Finding("crash", "it fell over")]
    cases = [
        CaseProfile(shape, us, [LAUNCH]) if us else CaseProfile(shape, None, findings=failure)
        for shape, us in zip(shapes, times, strict=False)
    ]
    cases = [replace(case, work=Gemm().work(case.shape)) for case in cases]
    return Profile(file, "the emulator", cases)


class Page(HTMLParser):
    def __init__(self, *profiles):
        super().__init__()
        self.tags, self.text, self.source = [], "", render_page(*profiles)
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def printed(*profiles, width=200):
    out = console()
    out.file, out.width = io.StringIO(), width
    print_profile(out, *profiles)
    return out.file.getvalue()


def test_the_summary_has_ratios_and_geometric_means():
    summary = summarize(profile(8, 18), profile(16, 16))
    assert [row[3:6] for row in summary.rows] == [
        ["8.00", "16.00", "0.50"],
        ["18.00", "16.00", "1.12"],
        ["12.00", "16.00", "0.75"],
    ]
    assert profile(8, 18).to_json()["geomean_us"] == pytest.approx(12)


def test_no_mean_is_taken_over_fewer_shapes():
    assert summarize(profile(8, 18), profile(16, None)).rows[-1][3:6] == ["12.00", "-", "-"]


@pytest.mark.parametrize("width", [80, 120])
def test_the_terminal_keeps_each_row_on_one_line(width):
    text = printed(profile(8, 18), profile(16, 16), width=width)
    assert max(map(len, text.splitlines())) <= width
    floor = f"{load_parameters().ranked_floor_us:.2f}"
    assert re.search(rf"\n16x2112x7168 +instruction issue +{floor} +18.00 +16.00 +1.12", text)
    assert re.search(r"\n16x2112x7168 .*1,000,000 +1,000,000 +1.00", text)


def test_a_finding_that_shapes_share_is_shown_once():
    failed = profile(None, None)
    for text in (printed(failed), Page(failed).text):
        assert text.count("it fell over") == 1
        assert "4x2880x512, 16x2112x7168 of ours.py" in text


@pytest.mark.parametrize("is_the_other", [False, True])
def test_markup_stays_text(is_the_other):
    launch = replace(LAUNCH, kernel=f"k{MARKUP}", costliest_lines=[LineCost(f"l{MARKUP}", 1, 1)])
    cases = [
        CaseProfile(SHAPES[0], 8, [launch], notes=[f"n{MARKUP}"]),
        CaseProfile(SHAPES[1], None, findings=[Finding("crash", f"m{MARKUP}", where=f"w{MARKUP}")]),
    ]
    profiles = [profile(8, 9)] * is_the_other + [Profile(f"f{MARKUP}", "the emulator", cases)]
    page, terminal = Page(*profiles), printed(*profiles)
    assert "<script" not in page.source
    assert all(letter + MARKUP in page.text for letter in "klnmwf")
    assert all(letter + MARKUP in terminal for letter in ("nmwf" if is_the_other else "klnmwf"))


def test_the_page_is_offline_and_every_figure_says_that_it_is_estimated():
    page = Page(profile(8, None), profile(9, 10))
    assert not re.search(r"https?:|url\(|@import|src=|<link|<script", page.source)
    links = {attributes["href"] for _, attributes in page.tags if "href" in attributes}
    assert links == {f"#{attributes['id']}" for _, attributes in page.tags if "id" in attributes}
    figures = re.findall(r"<figure>.*?</figure>", page.source.lower(), re.S)
    assert len(figures) == 3 + 3  # the summary, the bars and the roofline; then each launch
    assert all(re.search("<figcaption>.*estimated.*nothing ran on a gpu", f) for f in figures)


def test_bars_are_in_proportion():
    tags = Page(profile(10), profile(20)).tags
    bars = [(rect["class"], float(rect["width"][:-1])) for tag, rect in tags if tag == "rect"]
    floor = pytest.approx(100 * load_parameters().ranked_floor_us / 20, abs=0.01)
    below = [("limit", floor), ("floor", floor)]
    assert bars == [("ours", 50), *below, ("other", 100), *below]


def test_the_timeline_has_a_row_for_each_wave():
    chart = charts.timeline(LAUNCH)
    assert chart.paths == {
        ("issuing", LINE): "M0 0h500M1000 1h1000",
        ("memory wait", LINE): "M500 0h1500",
    }
    assert chart.axis.ticks == [(0, "0"), (25, "0.5"), (50, "1"), (75, "1.5"), (100, "2")]


def test_the_timeline_links_to_a_lines_source_and_assembly():
    source = Page(profile(8)).source
    anchor = re.search(r'<a href="#([^"]+)"><path class="wave', source)[1]
    row = re.search(rf'<tr id="{anchor}">.*?</tr>', source, re.S)[0]
    assert all(text in row for text in ("a[i] &lt; 0", "memory wait", ">77<", "s_waitcnt vmcnt(0)"))


def test_a_roofline_point_is_the_shapes_intensity_and_rate():
    (case,) = profile(10, shapes=[Shape(1024, 1024, 1024)]).cases
    chart = charts.Roofline([(case, None)])
    (point,) = chart.points
    assert (point.x, point.marks) == (chart.x.at(2048 / (4 + 17 / 32)), {"ours": chart.y.at(214.7)})
    assert chart.ridge == (chart.x.at(10066 / 8), chart.y.at(10066))


def test_roofline_labels_keep_apart():
    chart = charts.Roofline([(case, None) for case in profile(*[8] * 6).cases])
    places = [point.label_at for point in chart.points]
    assert len(places) == 6
    for (x1, y1), (x2, y2) in itertools.combinations(places, 2):
        assert abs(y1 - y2) >= 12 or abs(x1 - x2) >= 90


def test_extreme_shapes_get_labels_inside_the_roofline():
    shapes = [Shape(1, 64, 64), Shape(16384, 16384, 16384)]
    chart = charts.Roofline([(case, None) for case in profile(900, 900, shapes=shapes).cases])
    assert len(chart.points) == 2
    for point in chart.points:
        assert point.label_at
        assert chart.x.start <= point.x <= chart.x.end
        assert chart.y.end <= point.marks["ours"] <= chart.y.start
