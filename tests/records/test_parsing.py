import json
import re

import pytest
from records.logs import EVAL, RANKED, REPORT, SCORED, WRONG_TEST, new_popcorn, old_popcorn

from mxfp4_bundle.leaderboard.records import parse_log, read_log

FIGURES = {
    EVAL: [("4x2880x512", 5.31025, 0.01, 5, 9.12), ("16x2112x7168", 12.2505, 0.02, 11.8, 30.1)],
    REPORT: [
        ("4x2880x512", 1.98, 0.0125, 1.9, 4.2),
        ("16x2112x7168", 12.3, 0.02, 11.8, 2100),
        ("256x3072x1536", 2500, None, 2500, 2500),
    ],
    SCORED: [("None", 7.12345, None, None, None), ("None", 7.2, None, None, None)],
}
EMOJI = {"⏱": ":stopwatch:", "⚡": ":zap:", "🐌": ":snail:", "✅": ":white_check_mark:"}
PASTES = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "powershell's code page": lambda text: text.encode().decode("cp437").encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252", "replace"),
    "mojibake": lambda text: text.encode().decode("cp1252", "replace").encode(),
    "ascii only": lambda text: text.encode("ascii", "ignore"),
    "colours": lambda text: re.sub(r"[\d.]+", "\x1b[1;32m\\g<0>\x1b[0m", text).encode(),
    "greek mu": lambda text: text.replace("µ", "\u03bc").encode(),
    "typed": lambda text: text.replace("µ", "u").replace("±", "+/-").encode(),
    "no spaces": lambda text: text.replace(" ± ", "±").replace(" µs", "µs").encode(),
    "shortcodes": lambda text: text.translate(str.maketrans(EMOJI)).encode(),
    "quoted": lambda text: re.sub(r"(?m)^", "> ", text).encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "timestamps": lambda text: re.sub(r"(?m)^", "2026-04-01T10:00:01.5Z ", text).encode(),
    "twice": lambda text: (text * 2).encode(),
}


def figures(log):
    return [(str(m.shape), m.mean_us, m.err_us, m.best_us, m.worst_us) for m in log.measurements]


@pytest.mark.parametrize("paste", PASTES)
def test_every_form_reads_the_same_however_it_is_pasted(paste, tmp_path):
    for text, expected in FIGURES.items():
        (tmp_path / "log").write_bytes(PASTES[paste](text))
        log = read_log(tmp_path / "log")
        assert figures(log) == expected
        assert (log.failures, log.errors, log.notes) == ([], [], [])


def test_a_log_cut_anywhere_gives_no_wrong_figure(tmp_path):
    for text, expected in FIGURES.items():
        whole = {row[:2]: row for row in expected}
        data = text.encode()
        for end in range(len(data)):
            cut = data[:end].decode(errors="backslashreplace")
            for row in figures(parse_log(cut)):
                assert all(x in (y, None) for x, y in zip(row, whole[row[:2]], strict=True))


def test_a_cut_off_number_is_named_even_after_an_editor_ends_the_line():
    log = parse_log(EVAL[: EVAL.index("12250.5") + 3] + "\n")
    assert figures(log) == FIGURES[EVAL][:1]
    assert "16x2112x7168 has no complete time" in log.notes


def test_a_split_message_goes_on_where_the_last_one_stopped():
    joint = "```\nCluster-Bot APP — Today at 10:02 AM\n```\n"
    for line in (" ⏱ 12.3", " ⚡ 11.8", "k: 1536"):
        assert figures(parse_log(REPORT.replace(line, joint + line))) == FIGURES[REPORT]
    second = parse_log(REPORT[REPORT.index(" ⚡ 1900") :])
    assert figures(second) == FIGURES[REPORT][1:] and second.assumed_device


def test_the_ranked_time_replaces_the_benchmarks():
    secret = "**MI355X on GitHub (secret) ✅ success**\n> ✅ Leaderboard run successful"
    for text in (
        REPORT + RANKED,
        old_popcorn(REPORT + RANKED, secret),
        json.dumps([REPORT + RANKED]),
    ):
        times = [(m.mean_us, m.mode) for m in parse_log(text).measurements]
        assert times == [(12.3, "benchmark"), (2500, "benchmark"), (2.15, "ranked")]


def test_a_shape_that_fails_the_ranked_run_keeps_no_time():
    ranked = (
        "## Ranked Benchmark:\n❌ k: 512; m: 4; n: 2880; seed: 4565 failed testing:\n\n"
        "Number of mismatched elements: 2\\nERROR at (0, 3): 1.5 12.25\nNone\n ⏱ \u2013\n"
    )
    for text in (REPORT + ranked, old_popcorn(REPORT + ranked)):
        log = parse_log(text)
        assert figures(log) == FIGURES[REPORT][1:]
        assert log.failures == ["4x2880x512 failed: Number of mismatched elements: 2"]


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        (WRONG_TEST, "16x3072x1536 failed: Number of mismatched elements: 9"),
        (WRONG_TEST.replace("❌", ""), "16x3072x1536 failed: Number of mismatched elements: 9"),
        ("> :x: Running tests failed (timeout)", "Running tests failed (timeout)"),
        (
            "# Running failed\nexited with error code **1** after 2.50 seconds.",
            "the program exited with error code 1 after 2.50 seconds",
        ),
        (
            "test.0.spec: k: 64; m: 1; n: 64\ntest.0.status: fail\ntest.0.error: SIZE MISMATCH\n",
            "1x64x64 failed: SIZE MISMATCH",
        ),
        (new_popcorn(("test", False, None, True)), "the secret test run failed"),
        ("  - benchmark on MI355X: failed (10:00 - 10:01)", "the benchmark run failed"),
    ],
)
def test_failures_are_told(text, failure):
    log = parse_log(text)
    assert failure in log.failures and not log.measurements


def test_the_log_names_the_device_if_it_can():
    assert {m.device for m in parse_log(EVAL, "amd instinct mi300x").measurements} == {"MI300X"}
    assert {m.device for m in parse_log(REPORT, "H100").measurements} == {"MI355X"}
    other = parse_log(REPORT.replace("MI355X", "MI300"))
    assert [m.is_gfx950 for m in other.measurements] == [False] * 3


def test_a_shown_submission_gives_its_scores():
    [score] = parse_log(
        "  - leaderboard on MI355X: passed (score: 0.0000072) [secret] (10:00 - 10:02)"
    ).measurements
    assert (score.shape, score.mean_us, score.mode) == (None, 7.2, "secret")


@pytest.mark.parametrize("mean", ["nan", "inf", "-5.0", "0.0", "1e99", "5,310.25", "9" * 5000])
def test_an_impossible_time_is_passed_over_with_a_note(mean):
    log = parse_log(EVAL.replace("5310.25", mean))
    assert figures(log) == FIGURES[EVAL][1:] and len(log.notes) == 1
