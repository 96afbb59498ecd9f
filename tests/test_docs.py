"""The tutorial's output and the reference of the commands are true, and every link works."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [
    *(ROOT / f"{n}.md" for n in ("README", "CHANGELOG", "CONTRIBUTING")),
    *ROOT.glob("docs/*.md"),
]


def loosely(text):
    """Numbers move with the compiler and the model, and white space with the terminal."""
    return re.sub(r"[\s\u2500]+", " ", re.sub(r"\w*\d[\w.,]*", "0", text))


def test_the_tutorial(tmp_path):
    blocks = re.findall(r"```(sh|text)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    script = "echo @@@\n".join(text for kind, text in blocks if kind == "sh")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    outputs, output = iter(done.stdout.split("@@@")), ""
    for kind, text in blocks:
        if kind == "sh":
            output = loosely(next(outputs))
        else:
            for part in re.split(r"(?<!<)\.\.\.", text):
                assert loosely(part).strip() in output, done.stderr
    assert "error:" not in done.stderr


def test_the_reference_of_the_commands_is_up_to_date():
    page = runpy.run_path(str(ROOT / "docs/commands.py"))["page"]()
    assert (ROOT / "docs/commands.md").read_text() == page, "run `make docs`"


def test_links():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http|\.\.\.)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], (
                    page.name,
                    anchor,
                )
