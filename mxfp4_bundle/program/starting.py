"""Starts a program's first process."""

import os
import subprocess
import sys

from mxfp4_bundle.backends.program import Journal
from mxfp4_bundle.base.errors import InputError
from mxfp4_bundle.base.files import readable_file


def start(command: list[str], journal: Journal) -> "subprocess.Popen[bytes]":
    environment = os.environ | journal.environment() | {"PYTHONFAULTHANDLER": "1"}
    if command[0].endswith(".py"):
        readable_file(command[0])
    is_python = command[0] == "-m" or command[0].endswith(".py")
    try:
        return subprocess.Popen([sys.executable] * is_python + command, env=environment)
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
