"""A folder laid out like /opt/rocm, with our programs, our runtime and AMD's headers."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import mxfp4_bundle
from mxfp4_bundle.base import hardware, scratch
from mxfp4_bundle.base.cache import cache_dir, cached, tree_digest
from mxfp4_bundle.fake_rocm.hip.library import HIP_VERSION, ROCMS_NAME, runtime_library
from mxfp4_bundle.toolchain.compiler import (
    STANDS_IN_FOR,
    package_folder,
    pinned_compiler,
    rocm_folders,
)
from mxfp4_bundle.toolchain.headers import find_hip

_FILES = Path(__file__).with_name("rocm_files")  # copied as they are
# CMake refuses a compiler whose name holds "hipcc", and Makefiles expect hipcc's ways of $HIPCXX.
_DRIVERS = {
    "hipcc": ("bin/hipcc", "bin/hipcxx"),
    "clang++": ("bin/amdclang++", "llvm/bin/clang++", "llvm/bin/amdclang++"),
}
# What CMake may ask for of a whole ROCm.
_PACKAGES = "rocprim hipcub rocthrust rocwmma rocrand hiprand rocblas hipblas hipblaslt rocfft "
_PACKAGES += "hipfft rocsolver hipsolver rocsparse hipsparse miopen rccl composable_kernel "
_PACKAGES += "rocm rocmcmakebuildtools hsa-runtime64 amd_comgr amddevicelibs rocm_smi hiptensor"
_ROCMINFO = f"""Agent 1
  Name:                    {hardware.ARCH}
  Marketing Name:          AMD Instinct MI355X
  Device Type:             GPU
  Chip ID:                 30115(0x75a3)
  Compute Unit:            {hardware.COMPUTE_UNITS}
  Wavefront Size:          {hardware.LANES}(0x40)"""


def environment() -> dict[str, str]:
    """With these variables, builds find the stand-in, and what they build finds the emulator."""
    rocm, real = stand_in(), find_hip().rocm
    searched = {
        "PATH": [rocm / "bin"],
        "LIBRARY_PATH": [rocm / "lib"],
        "CPLUS_INCLUDE_PATH": [rocm / "include"],
        "C_INCLUDE_PATH": [rocm / "include"],
    }
    prefixes = ahead_of("CMAKE_PREFIX_PATH", rocm, *filter(None, [real]))
    return {
        **{name: ahead_of(name, *folders) for name, folders in searched.items()},
        **dict.fromkeys(("ROCM_PATH", "ROCM_HOME", "HIP_PATH"), str(rocm)),
        "CMAKE_PREFIX_PATH": f"{prefixes}{os.pathsep}{rocm / 'missing'}",
        "HIPCXX": os.environ.get("HIPCXX") or str(rocm / "bin/hipcxx"),
        "MXFP4_BUNDLE_CACHE": str(cache_dir()),  # in case the program changes HOME
        # For native/bridge.cpp.
        "MXFP4_BUNDLE_PYTHON": sys.executable,
        "MXFP4_BUNDLE_LIBPYTHON": str(shared_python()),
    }


def shared_python() -> Path:
    """Where this Python's shared library is, if it has one."""
    folder, version = sysconfig.get_config_vars("LIBDIR", "LDVERSION")
    return Path(folder, f"libpython{version}.so.1.0")


def ahead_of(variable: str, *folders: Path) -> str:
    given = os.environ.get(variable, os.defpath if variable == "PATH" else "").split(os.pathsep)
    return os.pathsep.join(filter(None, dict.fromkeys([*map(str, folders), *given])))


def stand_in() -> Path:
    hip, reals = find_hip(), "".join(f"{folder}\n" for folder in rocm_folders())
    scripts = {name: _driver(driver) for driver, names in _DRIVERS.items() for name in names}
    scripts |= dict.fromkeys(
        ("bin/rocm_agent_enumerator", "bin/offload-arch", "llvm/bin/amdgpu-arch"),
        f"echo {hardware.ARCH}",
    )
    scripts["bin/rocminfo"] = f"echo {shlex.quote(_ROCMINFO)}"
    scripts["llvm/bin/ld.lld"] = f'exec {shlex.join(map(str, pinned_compiler().lld))} "$@"'
    library = runtime_library()
    links = {"include": hip.include, "amdgcn/bitcode": hip.bitcode, "lib/llvm": Path("../llvm")}
    links |= {f"lib/lib{name}.so": library for name in ("amdhip64", "hiprtc")}
    links |= {f"lib/lib{name}_hip.so": library for name in ("c10", "torch", "mxfp4")}
    # For programs that a real ROCm has built.
    links |= {f"lib/{name}": runtime_library(True) for name in (ROCMS_NAME, "libhiprtc.so.7")}
    for name in _PACKAGES.split():
        links[f"missing/lib/cmake/{name}/{name}-config.cmake"] = Path("../../../missing.cmake")

    def build(folder: Path) -> None:
        shutil.copytree(_FILES, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        texts = {name: f"#!/bin/sh\n{text}\n" for name, text in scripts.items()}
        texts |= {STANDS_IN_FOR: reals, ".info/version": f"{HIP_VERSION}\n"}
        for name in (*texts, *links):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8")
        for name, target in links.items():
            (folder / name).symlink_to(target)
        for program in (*folder.glob("bin/*"), *folder.glob("llvm/bin/*")):
            program.chmod(0o755)

    return cached("rocm", [scripts, links, reals, tree_digest(_FILES, ("", ".cmake"))], build)


def _driver(name: str) -> str:
    """It sets PYTHONPATH anew, since through that pip hides all installed packages from a build."""
    packages = [Path(mxfp4_bundle.__file__).parent, *map(package_folder, ("torch", "triton"))]
    folders = [str(package.parent) for package in packages if package]
    settings = {
        "MXFP4_BUNDLE_CACHE": cache_dir(),
        "PYTHONPATH": os.pathsep.join(dict.fromkeys(folders)),
    }
    command = shlex.join([sys.executable, "-P", "-m", f"{__package__}.hipcc", name])
    exports = "".join(f"export {k}={shlex.quote(str(value))}\n" for k, value in settings.items())
    return f'unset {scratch.PROGRAM_VARIABLE}\n{exports}exec {command} "$@"'
