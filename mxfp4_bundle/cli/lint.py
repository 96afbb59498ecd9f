from dataclasses import asdict
from pathlib import Path

import click

from mxfp4_bundle.base.errors import BundleError
from mxfp4_bundle.base.files import readable_file
from mxfp4_bundle.cli._options import json_option, print_json, submission_argument
from mxfp4_bundle.cli._project import is_library, warn
from mxfp4_bundle.leaderboard.lint import lint_file


@click.command()
@submission_argument
@json_option
def lint(file: Path, as_json: bool) -> None:
    """Check FILE against the leaderboard's rules, without running it."""
    readable_file(file)
    problems = lint_file(file)
    if is_library(file):
        warn(f"{file} is a library, which need not keep the leaderboard's rules")
    refused = any(problem.severity == "error" for problem in problems)
    if as_json:
        listed = [asdict(problem) | {"where": problem.where} for problem in problems]
        print_json(
            {"file": str(file), "verdict": "fail" if refused else "pass", "problems": listed}
        )
    else:
        for problem in problems:
            click.echo(problem)
        if not refused:
            click.echo(f"{file} keeps the leaderboard's rules")
    if refused:
        raise SystemExit(BundleError.exit_status)
