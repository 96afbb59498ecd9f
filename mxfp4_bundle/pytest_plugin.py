"""`pytest --gfx950`. Without that flag this adds the options, and imports nothing more."""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("gfx950", "an emulated MI355X (mxfp4-bundle)").addoption
    add("--gfx950", action="store_true", help="Run the tests' kernels on it, under the checks.")
    add("--gfx950-strict", action="store_true", help="The same, and fail on warnings too.")
    add(
        "--gfx950-quick",
        action="store_true",
        help="The same, with only one configuration of each autotuned kernel.",
    )
    add(
        "--gfx950-allow-unjudged",
        action="store_true",
        help="The same, and exit with 0 even if some tests could not be judged.",
    )
    add("--gfx950-aiter", type=Path, metavar="DIR", help="The same, with this checkout of aiter.")
    add(
        "--gfx950-max-instructions",
        type=int,
        metavar="N",
        help="A kernel hangs after this many with no wave ending.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This early, because a conftest.py may already ask about the GPU."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    _start(config, config.option)  # for a worker of xdist, which gets its options later


def _start(config: pytest.Config, options: object) -> None:
    given = {k.removeprefix("gfx950_"): v for k, v in vars(options).items() if k[:6] == "gfx950"}
    if not any(given.values()) or config.pluginmanager.has_plugin("gfx950-checks"):
        return
    from mxfp4_bundle.base.errors import BundleError, explaining_missing_extra

    try:
        with explaining_missing_extra():
            from mxfp4_bundle.backends.settings import Settings
            from mxfp4_bundle.report.pytest_checks import Checks

            fields = {name: given[name] for name in ("max_instructions", "quick") if given[name]}
            settings = Settings(aiter=given["aiter"] and given["aiter"].resolve(), **fields)
            checks = Checks(config, settings, given["strict"], given["allow_unjudged"])
    except BundleError as error:
        raise pytest.UsageError(f"--gfx950: {error}") from None
    config.pluginmanager.register(checks, "gfx950-checks")
