"""The stand-in `hipcc` program: -shared, -c and --genco, for gfx950 and our runtime."""

import dataclasses
import json
import os
import shlex
import sys
from pathlib import Path

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.fake_rocm.hip.units import BuildFailure, Unit, compile_units, link
from mxfp4_bundle.toolchain.compiler import find_compiler
from mxfp4_bundle.toolchain.device import SOURCE_NAME
from mxfp4_bundle.toolchain.hip_command import options

FAILURES_VARIABLE = "MXFP4_BUNDLE_HIPCC_FAILURES"  # a file that tells the harness of each failure
_DEVICE_ONLY = {"--genco", "--cuda-device-only", "--offload-device-only"}
_LINKER_INPUTS = (".o", ".a", ".so")


def main(arguments: list[str]) -> int:
    try:
        _run(arguments)
        return 0
    except BuildFailure as error:
        failure = error
    except (UnjudgedError, OSError) as error:
        failure = BuildFailure(f"hipcc: {error}", isinstance(error, UnjudgedError))
    print(failure.diagnostics.replace(f"{SOURCE_NAME}:", f"{failure.name}:"), file=sys.stderr)
    if log := os.environ.get(FAILURES_VARIABLE):
        with open(log, "a", encoding="utf-8") as stream:
            print(json.dumps(dataclasses.asdict(failure)), file=stream)
    return 1


def _run(arguments: list[str]) -> None:
    if "--version" in arguments:
        print(f"HIP version: 7.1 (a stand-in, with {find_compiler().description})")
        return
    # hipcc joins its arguments and hands them to a shell, which splits "-mllvm -x".
    words = [
        word
        for argument in arguments
        for word in (shlex.split(argument) if argument.startswith("-mllvm ") else [argument])
    ]
    grouped = list(options(words))
    inputs = [Path(option[0]) for option in grouped if not option[0].startswith("-")]
    flags = [word for option in grouped if option[0].startswith("-") for word in option]
    values = {option[0]: option[-1] for option in grouped}
    sources = [path for path in inputs if path.suffix not in _LINKER_INPUTS]
    if {"-E", "-emit-llvm", "-"} & set(flags) or any(
        path.suffix in (".s", ".S", ".ll") for path in sources
    ):
        raise UnjudgedError("the stand-in compiles only HIP source files to machine code")
    if not inputs:
        raise BuildFailure("hipcc: no input files", False)
    units = [_unit(path, flags) for path in sources]

    if _DEVICE_ONLY.intersection(flags) and len(units) == 1:
        default, content = f"{sources[0].stem}.hsaco", _device_only(units[0], "-S" in flags)
    elif "-c" in flags and len(units) == 1:
        default, content = f"{sources[0].stem}.o", compile_units(units)[0].read_bytes()
    elif {"-shared", "--shared"} & set(flags):
        objects = [
            *compile_units(units),
            *(path.absolute() for path in inputs if path not in sources),
        ]
        uses_torch = any(unit.uses_torch for unit in units)
        default, content = "a.out", link("library", objects, flags, uses_torch).read_bytes()
    else:
        raise UnjudgedError("the stand-in handles only -shared, and -c or --genco of one file")
    output = Path(values.get("-o", default))
    if output.is_file():
        output.unlink()  # a loaded library must not be overwritten
    output.write_bytes(content)
    if "-MF" in values:
        Path(values["-MF"]).write_text(f"{output}:\n")


def _unit(path: Path, flags: list[str]) -> Unit:
    source = path.read_text(encoding="utf-8", errors="surrogateescape")
    return Unit(str(path.absolute()), source, flags)


def _device_only(unit: Unit, as_assembly: bool) -> bytes:
    if not unit.has_device_code:
        return unit.note()
    return unit.assembly() if as_assembly else unit.device_code().path.read_bytes()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
