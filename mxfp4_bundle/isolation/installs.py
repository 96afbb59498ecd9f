"""Keeps a submission from installing packages into the user's environment. It is no sandbox."""

import contextlib
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

_MANAGERS = (
    *("pip", "pip3", "pipx", "uv", "poetry", "pdm"),
    *("conda", "mamba", "micromamba", "pixi"),
    *("apt", "apt-get", "aptitude", "dnf", "yum", "apk"),
)
_VERBS = (
    *("install", "uninstall", "reinstall", "remove", "purge"),
    *("add", "sync", "update", "upgrade", "create", "develop", "download"),
)
# A manager and later a verb, within one command of a shell line or a `python -c` program.
_INSTALL = re.compile(
    rf"""(?:^|[\s/'"`(;&|]|-m)(?:
        (?:{"|".join(_MANAGERS)}|pip3\.\d+|setup\.py)['",\s](?:[^;&|\n]*?[\s'"])?(?:{"|".join(_VERBS)})
        | ensurepip | easy_install | get-pip\.py | dpkg\s+(?:-i|--install)
    )(?![\w./=-])""",
    re.VERBOSE,
)
# The audit events that start a program, and which argument holds its command.
_COMMANDS = {"subprocess.Popen": 1, "os.system": 0, "os.exec": 1, "os.posix_spawn": 1}
_INSTALLER_MODULES = ("pip._internal", "ensurepip")
# The last resort, for a manager that a script starts by its full path.
_ENVIRONMENT = {"UV_OFFLINE": "1", "CONDA_DRY_RUN": "1", "MAMBA_DRY_RUN": "1"}


def is_install(command: Any) -> bool:
    """`command` is a shell line or a list of words."""
    return _INSTALL.search(_as_text(command)) is not None


def started_command(event: str, arguments: tuple[Any, ...]) -> str:
    """The command that an audit event starts, or "" for any other event."""
    return _as_text(arguments[_COMMANDS[event]]) if event in _COMMANDS else ""


def _as_text(command: Any) -> str:
    if isinstance(command, str | bytes | os.PathLike):
        return os.fsdecode(command)
    return shlex.join(map(os.fsdecode, command))


class InstallGuard:
    """Stops installers that this process starts or imports, and those that its scripts start."""

    def __init__(self, refuse: Callable[[str], NoReturn]) -> None:
        self._refuse = refuse
        self._gates = Path(tempfile.mkdtemp(prefix="installers-"))
        self._attempts = self._gates / "attempts.log"
        for name in _MANAGERS:
            if program := shutil.which(name):
                self._write_gate(name, program)
        # However pip is started, it starts itself again under this interpreter.
        os.environ["PIP_PYTHON"] = str(self._write_gate("pip-python", sys.executable))
        os.environ["PATH"] = f"{self._gates}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        os.environ.update(_ENVIRONMENT)
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._audit)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Afterwards, refuse the case if a gate stopped something."""
        try:
            yield
        finally:
            if self._attempts.exists():
                command = self._attempts.read_text(errors="replace").partition("\n")[0]
                self._attempts.unlink()
                self._refuse_command(re.sub(r"^pip-python .*?\.py", "pip", command))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name in _INSTALLER_MODULES:
            self._refuse(f"the file imports {name}, and verify lets no file install packages")

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if (command := started_command(event, arguments)) and is_install(command):
            self._refuse_command(command)

    def _refuse_command(self, command: str) -> NoReturn:
        self._refuse(f"the file tried `{command[:300]}`, and verify lets no file install packages")

    def _write_gate(self, name: str, program: str) -> Path:
        """A script that runs `program`, unless asked to change what is installed."""
        gate, attempts = self._gates / name, shlex.quote(str(self._attempts))
        gate.write_text(
            "#!/bin/sh\n"
            f'for word; do case "$word" in {"|".join(_VERBS)})\n'
            f'    echo "{name} $*" >> {attempts}; exit 1;;\n'
            "esac; done\n"
            f'exec {shlex.quote(program)} "$@"\n',
            encoding="utf-8",
        )
        gate.chmod(0o755)
        return gate
