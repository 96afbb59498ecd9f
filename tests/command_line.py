"""The two ways in which a test starts a command."""

import os
import subprocess
import sys

from click.testing import CliRunner

from mxfp4_bundle.cli import main


def run(*arguments):
    """Runs it in this process, which is quick and sees the test's patches."""
    return CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)


def run_in(folder, *arguments, **variables):
    """Runs it in a process of its own, with these variables added to the environment."""
    command = [sys.executable, "-m", "mxfp4_bundle", *map(str, arguments)]
    environment = os.environ | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
