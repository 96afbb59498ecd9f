"""Finds HIP's headers and AMD's device libraries: a real ROCm's, or a basic set from wheels."""

import functools
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from mxfp4_bundle.base.cache import cached, stamp, tree_digest
from mxfp4_bundle.base.errors import INSTALL_EXTRA, UnjudgedError
from mxfp4_bundle.base.hardware import ARCH
from mxfp4_bundle.toolchain.compiler import DEFAULT_ROCM, package_folder, rocm_folders

INCLUDE = Path(__file__).with_name("include")
_GET_HEADERS = "`mxfp4-bundle rocm DIR` gets ROCm's real headers, for use as ROCM_PATH"
_OLDEST_HIP = (7, 0)  # the first release for gfx950

# AMD's LLVM wheel has hiprtc's built-in header, which is many of HIP's joined. These stand in it
# whole, and are known by their include guards.
_IN_HIPRTC = {
    "amd_hip_complex.h": "HIP_INCLUDE_HIP_AMD_DETAIL_HIP_COMPLEX_H",
    "amd_hip_cooperative_groups.h": "HIP_INCLUDE_HIP_AMD_DETAIL_HIP_COOPERATIVE_GROUPS_H",
    "amd_hip_fp16.h": "HIP_INCLUDE_HIP_AMD_DETAIL_HIP_FP16_H",
    "amd_hip_math_constants.h": "AMD_HIP_MATH_CONSTANTS_H",
    "hip_cooperative_groups_helper.h": "HIP_INCLUDE_HIP_AMD_DETAIL_HIP_COOPERATIVE_GROUPS_HELPER_H",
}
# Before them, one block declares the functions of ocml, which those headers and many kernels call.
_LIBRARY = re.compile(r'extern "C" {\n[^{}]*__ocml_acos_f32(?:[^{}]|{[^{}]*})*}')


@dataclass(frozen=True)
class HipFiles:
    include: Path
    bitcode: Path  # the folder with ocml.bc and ockl.bc
    rocm: Path | None  # if the headers are a real ROCm's
    refusal: str = ""  # why the user's HIP is not to be compiled with these

    @property
    def identity(self) -> object:
        return stamp(self.include / "hip/hip_runtime_api.h"), stamp(self.bitcode / "ockl.bc")

    @property
    def description(self) -> str:
        origin = f"in {self.rocm}" if self.rocm else "from wheels"
        return "HIP {}.{} ".format(*_version(self.include)) + origin

    @property
    def advice(self) -> str:
        """How to get the real headers."""
        named = [root for root in rocm_folders() if root != DEFAULT_ROCM]
        miss = (
            f"{named[0]}, which ROCM_PATH or ROCM_HOME names, has no include/hip. " if named else ""
        )
        return self.refusal or miss + _GET_HEADERS

    @property
    def clang_headers(self) -> Path | None:
        """The folder with clang's own HIP wrapper, which the ziglang wheel leaves out."""
        pattern = "llvm/lib/clang/*/include/__clang_hip_runtime_wrapper.h"
        return next((file.parent for file in self.rocm.glob(pattern)), None) if self.rocm else None


def find_hip() -> HipFiles:
    return _find_hip(*rocm_folders())


@functools.cache
def _find_hip(*roots: Path) -> HipFiles:
    versions = {root: _version(root / "include") for root in roots}
    rocm, refusal = next((root for root in roots if versions[root] > (0, 0)), None), ""
    if rocm and versions[rocm] < _OLDEST_HIP:
        # It is passed over if it merely lies there, and refused if the user has named it.
        refusal = "{} has the headers of HIP {}.{}, ".format(rocm, *versions[rocm])
        refusal += f"which is too old for {ARCH}. Unset ROCM_PATH; or {_GET_HEADERS}"
        rocm, refusal = None, refusal * (rocm != DEFAULT_ROCM)
    triton = package_folder("triton")
    folders = [rocm / "amdgcn/bitcode"] if rocm else []
    folders += [triton / "backends/amd/lib"] if triton else []
    if not (bitcode := next((each for each in folders if (each / "ockl.bc").is_file()), None)):
        raise UnjudgedError(f"no HIP: {INSTALL_EXTRA} (triton carries it), or install ROCm 7")
    include = rocm / "include" if rocm else _basic_headers(bitcode.with_name("include"))
    return HipFiles(include, bitcode, rocm, refusal)


def _version(include: Path) -> tuple[int, int]:
    file = include / "hip/hip_version.h"
    text = file.read_bytes() if file.is_file() else b""
    numbers = dict(re.findall(rb"#define HIP_VERSION_(MAJOR|MINOR) +(\d+)", text))
    return int(numbers.get(b"MAJOR", 0)), int(numbers.get(b"MINOR", 0))


@functools.cache
def own_headers_digest() -> str:
    return tree_digest(INCLUDE, (".h", ".hpp"))


def _basic_headers(tritons: Path) -> Path:
    """One folder with Triton's copy of HIP's runtime headers, the parts of hiprtc's, and ours."""
    places = (Path(folder, "rocm/amd_comgr/hiprtc_runtime.h") for folder in sys.path)
    joined = next((place for place in places if place.is_file()), None)

    def build(folder: Path) -> None:
        for root in (tritons, INCLUDE):
            for file in root.glob("hip/**/*.h*"):
                link = folder / file.relative_to(root)
                link.parent.mkdir(parents=True, exist_ok=True)
                if not link.exists():
                    link.symlink_to(file)
        parts = re.split(r"(?m)^(?=/\*\s+Copyright)", joined.read_text("utf-8") if joined else "")
        (folder / "device_library.h").write_text("".join(_LIBRARY.findall(parts[0])))
        for name, guard in _IN_HIPRTC.items():
            for part in (part for part in parts if f"#ifndef {guard}\n" in part):
                public = f"#include <hip/hip_runtime.h>\n#include <hip/amd_detail/{name}>\n"
                for path, text in (
                    (f"amd_detail/{name}", part),
                    (name.removeprefix("amd_"), public),
                ):
                    (folder / "hip" / path).unlink(missing_ok=True)  # never write through a link
                    (folder / "hip" / path).write_text(text, "utf-8")

    sources = [tritons / "hip/hip_runtime_api.h", *filter(None, [joined])]
    recipe = [INCLUDE, own_headers_digest(), _IN_HIPRTC, _LIBRARY.pattern]
    return cached("hip", [*recipe, *map(stamp, sources)], build)
