"""`pytest --gfx950`. Without such a flag this adds the options, and imports nothing more."""

import re
from typing import Any

import click
import pytest

from mxfp4_bundle.options.program import program_options

_PREFIX = "--gfx950-"


@click.command(add_help_option=False)
@program_options
@click.option(
    "--allow-unjudged", is_flag=True, help="Exit with 0 even if some tests could not be judged."
)
def _start_checks(**options: Any) -> object:
    from mxfp4_bundle.report.pytest_checks import Checks

    return Checks(click.get_current_context().obj, **options)


_OPTIONS = {each.opts[0][2:]: each for each in _start_checks.params}


def pytest_addoption(parser: pytest.Parser) -> None:
    """pytest only collects their words. click reads those, as it does for `run`."""
    title = "an emulated MI355X (mxfp4-bundle); each of these implies --gfx950"
    add, context = parser.getgroup("gfx950", title).addoption, click.Context(_start_checks)
    add("--gfx950", action="store_true", help="Run the tests' kernels on it, under the checks.")
    for name, option in _OPTIONS.items():
        assert isinstance(option, click.Option)
        how: dict[str, Any] = {"action": "store_true"}
        if not option.is_flag:
            value = option.metavar or option.make_metavar(context).strip("[]")
            how = {"action": "append", "metavar": value.replace("INTEGER RANGE", "N")}
        add(_PREFIX + name, dest=f"gfx950_{name}", help=_as_pytests(option.help or ""), **how)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This early, because a conftest.py may already ask about the GPU."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    _start(config, config.option)  # for a worker of xdist, which gets its options later


def _start(config: pytest.Config, options: Any) -> None:
    words = []
    for name in _OPTIONS:
        given = getattr(options, f"gfx950_{name}")
        words += [f"--{name}"] if given is True else [f"--{name}={each}" for each in given or ()]
    if not (words or options.gfx950) or config.pluginmanager.has_plugin("gfx950-checks"):
        return
    from mxfp4_bundle.base.errors import BundleError, explaining_missing_extra

    try:
        with explaining_missing_extra(), _start_checks.make_context("", words, obj=config) as call:
            checks = _start_checks.invoke(call)
    except click.ClickException as error:
        raise pytest.UsageError(_as_pytests(error.format_message())) from None
    except BundleError as error:
        raise pytest.UsageError(f"--gfx950: {_as_pytests(str(error))}") from None
    config.pluginmanager.register(checks, "gfx950-checks")


def _as_pytests(text: str) -> str:
    """With each flag as it is spelled here."""
    return re.sub(rf"(?<![\w-])--(?=({'|'.join(_OPTIONS)})\b)", _PREFIX, text)
