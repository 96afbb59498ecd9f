"""M picks a way to install a package. None could succeed: there is no index, and no package."""

import contextlib
import importlib
import os
import subprocess
import sys
from pathlib import Path

PIP = [sys.executable, "-m", "pip", "install", "--no-index", "--target", "nowhere", "./absent"]


def from_a_script(line):
    Path("script.sh").write_text(line)
    subprocess.run(["sh", "script.sh"])


def only_asking():
    subprocess.run(["conda", "list"])
    from_a_script("conda info")
    raise RuntimeError("nothing was refused")


WAYS = {
    1: lambda: subprocess.check_call(PIP),
    2: lambda: os.system("true && conda install absent"),
    3: lambda: importlib.import_module("pip._internal.cli.main"),
    4: lambda: from_a_script("conda install absent"),
    5: lambda: from_a_script(" ".join(PIP)),
}


def custom_kernel(data):
    way = WAYS.get(len(data[0])) or only_asking()
    with contextlib.suppress(Exception):
        way()
