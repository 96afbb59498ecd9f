"""One run of the plugin serves most tests, because a process takes seconds to start."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from mxfp4_bundle.cli.run import run as run_command

SUITE = Path(__file__).with_name("suite")
NAMES = re.findall(r"def test_(\w+)", (SUITE / "sample.py").read_text(), re.M)


def line_of(mark):
    for file in SUITE.glob("*kernels.py"):
        for number, text in enumerate(file.read_text().splitlines(), 1):
            if text.endswith(f"@{mark}"):
                return f"{file.name}:{number}"


def run_pytest(*options, folder=SUITE):
    command = [sys.executable, "-m", "pytest", "-c/dev/null", "-pno:cacheprovider", *options]
    environment = os.environ | {"MXFP4_BUNDLE_TEST_NO_SKIPS": ""}  # unjudged tests are skips
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    file = tmp_path_factory.mktemp("plugin") / "results.xml"
    done = run_pytest(
        "--gfx950", "sample.py", "like_a_gpu.py", "hip_runtime.py", f"--junitxml={file}"
    )
    done.cases = {
        case.get("name").removeprefix("test_"): next(iter(case.iterfind("*[@message]")), None)
        for case in ElementTree.parse(file).iter("testcase")
    }
    return done


@pytest.mark.parametrize("name", NAMES)
def test_each_test_has_its_own_outcome(run, name):
    problem = run.cases[name]
    outcome = "passed" if problem is None else problem.tag.replace("failure", "failed")
    assert outcome == name.split("_")[0], None if problem is None else problem.text


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("failed_race", ["[lds-race]", line_of("race"), line_of("store")]),
        ("failed_out_of_bounds", [f"{line_of('double')}: ", "[out-of-bounds]"]),
        ("failed_assertion_in_a_kernel", ["[crash]", "insist"]),
        ("failed_undefined_in_a_comparison", [f"allocated at {line_of('allocates')}", "torch.eq"]),
        ("failed_undefined_on_the_host", ["float32[100] tensor", "reaches the host"]),
        ("failed_in_a_forked_child", [line_of("double"), "[out-of-bounds]"]),
        ("failed_second_configuration", ["[out-of-bounds]", "unmasked_kernel"]),
        ("failed_long_after", ["torch.sum on the default stream reads byte offset 224"]),
        ("failed_two_streams_with_one_ticket_counter", ["[global-race] last_one_sums_kernel"]),
        ("failed_free_with_no_record", ["double_kernel on stream", "call record_stream"]),
        ("failed_new_tensor_on_a_stream_that_does_not_wait", ["may have the memory of"]),
        ("failed_download_that_is_not_waited_for", ["the host reads byte offset 0 of a pinned"]),
        ("failed_upload_whose_source_changes", ["the host writes byte offset 240", "sample.py:"]),
        ("failed_graph_whose_input_is_gone", ["torch.add in a graph", "has been freed"]),
        ("failed_capture_that_is_not_joined", ["unjoined"]),
        ("failed_race_with_a_fixture", ["[global-race]"]),
        ("failed_before_a_skip", ["[out-of-bounds]"]),
        ("skipped_sparse_tensor", ["not judged", "sparse"]),
        (
            "failed_undefined_through_a_kernel",
            [line_of("double"), "float32[8]", "reaches the host"],
        ),
        ("failed_stream_that_does_not_wait", ["[global-race]", "on the default stream writes"]),
        ("failed_stream_that_is_not_waited_for", ["torch.sum on the default stream reads"]),
        ("skipped_unknown_instruction", ["not judged", "s_dcache_discard"]),
    ],
)
def test_the_finding_is_the_reason(run, name, words):
    assert [word for word in words if word not in run.cases[name].text] == []


def test_torch_behaves_as_on_a_gpu_and_hip_as_on_rocm(run):
    others = {name: problem for name, problem in run.cases.items() if name not in NAMES}
    assert len(others) > 50
    assert {name: each.text for name, each in others.items() if each is not None} == {}


def test_warnings_notes_and_acceptances_are_shown(run):
    assert re.search(r"note: torch.profiler's times .*like_a_gpu.py", run.stdout)
    assert "no replay will run it" in run.stdout and "accepted [lds-race]" in run.stdout
    assert re.search(r"gfx950: \d+ launches emulated; no GPU was used", run.stdout)


def test_the_flags_under_xdist(tmp_path):
    files = {name: tmp_path / name for name in ("accepted", "write-accepted", "report", "sarif")}
    race = f"lds-race@{line_of('race')}"
    files["accepted"].write_text(f"{race}\nhazard@kernels.py:1\n")
    done = run_pytest(
        *(f"--gfx950-{name}={file}" for name, file in files.items()),
        *(f"--gfx950-{flag}" for flag in ("strict", "annotate", "schedule=4")),
        *(f"--gfx950-accept=uninitialized@{line_of('race')}", f"--gfx950-html={tmp_path}/page"),
        *(f"--gfx950-break={line_of('store')}", "--gfx950-wave=1", "--gfx950-lanes=3"),
        *(
            "-n1",
            "sample.py",
            "-kmisses_the_capture or passed_hip or (failed_race and not fixture)",
        ),
    )
    assert "1 failed, 3 passed" in done.stdout and "gfx950: 6 launches" in done.stdout
    for words in (
        "\n::error file=",
        f"\n::notice file={line_of('race').replace(':', ',line=')},",
        "accepted:2: hazard@kernels.py:1 matched no finding",
        "wrote LDS    lane 3   at 268",
        "estimated µs each",
    ):
        assert done.stdout.count(words) == 1, words
    report = json.loads(files["report"].read_text())
    assert sum(kernel["launches"] for kernel in report["profile"]["kernels"]) == 6
    assert {(f["kind"], f["schedule"]) for f in report["findings"]} >= {("lds-race", 4)}
    assert len(json.loads(files["sarif"].read_text())["runs"][0]["results"]) == len(
        report["findings"]
    )
    assert "\nlds-race@kernels.py:" in files["write-accepted"].read_text()
    assert "reverse" in (tmp_path / "page").read_text()


def test_it_has_every_flag_of_run(pytestconfig):
    flags = [name for each in run_command.params for name in each.opts if name[:2] == "--"]
    assert len(flags) > 15
    for flag in flags:
        pytestconfig.getoption(f"--gfx950{flag[1:]}")  # raises if there is none


def test_a_bad_value_is_named_as_it_was_spelled():
    done = run_pytest("--gfx950-accept=hang@a.py:1", "sample.py")
    assert done.returncode == 4 and "'--gfx950-accept': unknown kind" in done.stderr


UNJUDGED = "import aiter\ndef test_a(): aiter.no_such_kernel()"


@pytest.mark.parametrize(
    ("text", "flag", "status", "words"),
    [
        (UNJUDGED, "--gfx950", 3, "1 not judged"),
        (UNJUDGED, "--gfx950-allow-unjudged", 0, "1 not judged"),
        ("import ctypes\ndef test_a(): ctypes.CDLL(None).exit(0)", "--gfx950", 1, "called exit()"),
    ],
)
def test_what_was_not_checked_is_no_pass(tmp_path, text, flag, status, words):
    (tmp_path / "test_a.py").write_text(text)
    done = run_pytest(flag, "test_a.py", folder=tmp_path)
    assert (done.returncode, words in done.stdout + done.stderr) == (status, True)


def test_without_the_flag_nothing_is_imported(tmp_path):
    (tmp_path / "test_a.py").write_text(
        "import sys\ndef test_a():\n"
        "    assert [m for m in sys.modules if m.startswith(('torch', 'mxfp4_bundle.'))"
        " and not m.startswith('mxfp4_bundle.options')] == ['mxfp4_bundle.pytest_plugin']"
    )
    assert run_pytest("test_a.py", folder=tmp_path).returncode == 0
