"""Describes the interface that scripts rely on.

Run at a release with its folder's name, it writes that folder's interface.json.
"""

import inspect
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

import mxfp4_bundle
from mxfp4_bundle.cli import main

HERE = Path(__file__).parent
SHAPE = "--shape=12x64x512"
TABLE = (
    "M,N,K,splitK,us,kernelName\n"
    "1,512,4096,0,5.4,_ZN5aiter41f4gemm_bf16_per1x32Fp4_BpreShuffle_32x128E\n"
)
JSON_COMMANDS = {
    "verify": ["verify", SHAPE, "--device=emulator"],
    "verify, failing": ["verify", "empty.py", SHAPE, "--device=emulator"],
    "verify, an error": ["verify", "missing.py"],
    "lint": ["lint", "empty.py"],
    "variants": ["variants", SHAPE],
    "profile": ["profile", SHAPE, "--against=dist/submission.py"],
    "tune": ["tune", "--shape=45x256x512", "--variant=generic"],
    "calibrate": ["calibrate", "table.csv", "--score"],
    "results": ["results", "list", "--no-estimate"],
    "doctor": ["doctor"],
}
NAMED_BY_USERS = {"params", "values"}  # their keys are no part of the interface


def flags(command=main, name=""):
    """Each command, argument, spelling of a flag, and value that a flag offers."""
    context = click.Context(command)
    yield name
    arguments = [param for param in command.params if isinstance(param, click.Argument)]
    for param in command.params:
        for word in [f"argument {arguments.index(param)}"] if param in arguments else param.opts:
            traits = ["flag"] * getattr(param, "is_flag", False) + ["repeats"] * param.multiple
            traits += [*getattr(param.type, "choices", ()), *["optional"] * (not param.required)]
            yield from (f"{name} {word} {trait}".strip() for trait in ["", *traits])
    for sub in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from flags(command.get_command(context, sub), f"{name} {sub}".strip())


def signatures():
    found = {name: getattr(mxfp4_bundle, name) for name in mxfp4_bundle.__all__}
    found["Shape.parse"] = mxfp4_bundle.Shape.parse
    return {
        name: [
            [p.name, p.kind.name, p.default is not p.empty]
            for p in inspect.signature(value).parameters.values()
        ]
        for name, value in found.items()
        if not name.endswith("Error")
    }


def variant_params():
    variants = mxfp4_bundle.load_config().catalog.variants
    return {
        name: {p.name: list(p.search) for p in variant.params.values()}
        for name, variant in variants.items()
    }


def run(folder, *arguments):
    command = [sys.executable, "-m", "mxfp4_bundle", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def built_project(release, folder):
    shutil.copytree(HERE / release / "project", folder, dirs_exist_ok=True)
    (folder / "empty.py").write_text("def custom_kernel(data): pass\n")
    (folder / "table.csv").write_text(TABLE)
    run(folder, "build").check_returncode()
    return folder


def json_keys(folder, name):
    def paths(value, path):
        if isinstance(value, list):
            for item in value:
                yield from paths(item, path)
        elif isinstance(value, dict):
            for key, item in value.items():
                yield f"{path}.{key}"
                if key not in NAMED_BY_USERS:
                    yield from paths(item, f"{path}.{key}")

    return sorted(set(paths(json.loads(run(folder, *JSON_COMMANDS[name], "--json").stdout), "")))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        project = built_project(sys.argv[1], Path(scratch))
        keys = {name: json_keys(project, name) for name in JSON_COMMANDS}
    interface = {
        "flags": sorted(flags()),
        "names": mxfp4_bundle.__all__,
        "signatures": signatures(),
        "variants": variant_params(),
        "json": keys,
    }
    (HERE / sys.argv[1] / "interface.json").write_text(json.dumps(interface, indent=1) + "\n")
