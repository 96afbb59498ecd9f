import json
import shutil
from pathlib import Path

import pytest
from command_line import run

TASK = Path(__file__).with_name("scale")
WAYS = {
    "right": ("pass", None, ""),
    "wrong": ("fail", "mismatch", "it differs"),
    "short": ("fail", "unwritten-output", "(axis 0: 7; axis 1: 3; axis 2: 2)"),
    "stale": ("fail", "stale-result", "first call's result"),
    "nothing": ("fail", "mismatch", "TypeError"),
    "torch": ("unjudged", "unsupported", "launched no kernel"),
    "native": ("unjudged", "unsupported", "--reference FILE"),
}


def invoke(command, *options, task=TASK):
    arguments = [command, str(TASK / "mine.py"), *([f"--task={task}"] if task else []), *options]
    return run(*arguments)


@pytest.fixture(scope="module")
def cases():
    done = invoke("verify", "--json", *(f"--case=way={way}" for way in WAYS))
    return {case["params"]["way"]: case for case in json.loads(done.stdout)["cases"]}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_gets_its_verdict(cases, way):
    (verdict, kind, words), case = WAYS[way], cases[way]
    first = next(iter(case["findings"]), {"kind": None, "message": ""})
    assert (case["verdict"], first["kind"]) == (verdict, kind) and words in first["message"]
    assert (case["params"], case["seed"]) == ({"rows": 3, "way": way, "gain": 2.5}, 1)


def test_profile_takes_the_benchmarks(tmp_path):
    done = invoke("profile", "--json", f"--html={tmp_path / 'page.html'}")
    [case] = json.loads(done.stdout)["cases"]
    assert case["params"]["rows"] == 64 and case["launches"][0]["grid"] == [32, 1, 1]
    assert case["estimated_us"] > 0 and case["limit"] is None and "m" not in case


def test_another_boards_file_is_not_failed():
    done = invoke("verify", "--shape=1x64x64", task=None)
    assert done.exit_code == 3 and "--task DIR" in done.stdout


@pytest.mark.parametrize(
    ("old", "new", "options", "words"),
    [
        ("seed: 1}", "seed: 1", [], "task.yml:6: broken YAML"),
        ("source: reference.py", "source: gone.py", [], "task.yml:3: there is no file gone.py"),
        ("name: reference.py", "name: ../x.py", [], "task.yml:3: the name"),
        ("seed: 2", "seed: two", [], "task.yml:7: the seed must be a whole number"),
        ("", "", ["--case=row=2"], "did you mean rows?"),
        ("", "", ["--case=rows"], "key=value"),
        ("", "", ["--shape=1x64x64"], "use --case"),
    ],
)
def test_bad_input_is_named(tmp_path, old, new, options, words):
    task = shutil.copytree(TASK, tmp_path / "task")
    (task / "task.yml").write_text((TASK / "task.yml").read_text().replace(old, new))
    done = invoke("verify", *options, task=task)
    assert done.exit_code == 2 and words in done.stderr
