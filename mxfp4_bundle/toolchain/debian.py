"""Gets ROCm's real headers from Debian, whose packages of them are small. It installs nothing."""

import re
import shutil
import subprocess
from pathlib import Path

from mxfp4_bundle.base.errors import InputError, UnjudgedError
from mxfp4_bundle.base.scratch import scratch_folder
from mxfp4_bundle.toolchain.compiler import OLDEST_LLVM

_LIBRARIES = ["amdhip64", "rocm-core", "rocprim", "hipcub", "rocthrust", "rocrand", "hiprand"]
_LIBRARIES += ["hipblas-common", "hsa-runtime"]
_SUITES = ("experimental", "sid")  # the first that has a package supplies it
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_MARK = ".from-debian"  # lists the packages, and says that we may replace them


def unpack_headers(folder: Path, mirror: str | None) -> list[str]:
    """Lay them out as ROCm does. Returns the packages' names and versions."""
    if folder.exists() and not (folder / _MARK).is_file() and any(folder.iterdir()):
        raise InputError(f"{folder} holds other files; name a new or an empty folder")
    if not (shutil.which("apt-get") and _KEYRING.is_file()):
        raise UnjudgedError(
            "this needs apt and the package debian-archive-keyring. On another system, copy "
            "/opt/rocm/include from a ROCm 7 container into DIR/include, and set ROCM_PATH=DIR"
        )
    with scratch_folder() as work:
        packages = _download(work, mirror or _own_mirror(work))
        for package in packages:
            _run(["dpkg-deb", "--extract", package.name, "."], work)
        usr, rocm = work / "usr", work / "rocm"
        shutil.copytree(usr / "include", rocm / "include", symlinks=True)
        shutil.rmtree(rocm / "include/clang")
        shutil.copytree(usr / "share/cmake", rocm / "share/cmake")
        shutil.copytree(usr / "share/doc", rocm / "share/doc", symlinks=True)  # their licences
        [clangs] = usr.glob("lib/llvm-*/lib/clang/*/include")
        wrappers = rocm / "llvm/lib/clang" / clangs.parent.name / "include"
        shutil.copytree(clangs / "cuda_wrappers", wrappers / "cuda_wrappers")
        for file in [*clangs.glob("__clang_hip_*"), *clangs.glob("__clang_cuda_*")]:
            shutil.copy(file, wrappers)
        names = [" ".join(package.name.replace("%3a", ":").split("_")[:2]) for package in packages]
        (rocm / _MARK).write_text("\n".join([*names, ""]))
        for part in ("include", "llvm", "share"):
            shutil.rmtree(folder / part, ignore_errors=True)
        shutil.copytree(rocm, folder, symlinks=True, dirs_exist_ok=True)
    return names


def _download(work: Path, mirror: str) -> list[Path]:
    """With lists and a cache of its own, so that the system's apt is left as it is."""
    sources = (f"deb [signed-by={_KEYRING}] {mirror} {suite} main\n" for suite in _SUITES)
    (work / "sources.list").write_text("".join(sources))
    (work / "lists/partial").mkdir(parents=True)
    settings = {
        "Dir::Etc::SourceList": work / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": work / "lists",
        "Dir::State::Status": "/dev/null",
        "Dir::Cache": work,
    }
    options = [f"-o{name}={value}" for name, value in settings.items()]
    _run(["apt-get", *options, "--error-on=any", "update"], work)
    listed = _run(["apt-cache", *options, "pkgnames", "libclang-common-"], work)
    clang = min(int(n) for n in re.findall(r"-(\d+)-dev", listed) if int(n) >= OLDEST_LLVM)
    wanted = [f"lib{name}-dev" for name in (*_LIBRARIES, f"clang-common-{clang}")]
    _run(["apt-get", *options, "-t", _SUITES[0], "download", *wanted], work)
    return sorted(work.glob("*.deb"))


def _own_mirror(work: Path) -> str:
    """Read from the sources themselves, as a fresh container has no lists yet."""
    targets = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    if found := re.search(r"(?m)^\S+/debian/$", _run(targets, work)):
        return found[0]
    raise UnjudgedError(
        "this system has no Debian mirror among its sources; name one with --mirror"
    )


def _run(command: list[str], work: Path) -> str:
    done = subprocess.run(command, cwd=work, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise UnjudgedError(f"{command[0]} failed:\n{done.stderr.strip()}")
    return done.stdout
