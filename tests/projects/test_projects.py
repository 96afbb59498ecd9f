"""`run` on a project that builds with its own tools."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from command_line import run, run_in

HERE = Path(__file__).parent
ROCM = HERE.parents[1] / "build/rocm"
NO_ROCM = {"ROCM_PATH": "", "ROCM_HOME": ""}
needs_rocm = pytest.mark.skipif(not ROCM.is_dir(), reason="`make rocm` gets ROCm's headers")


def line_of(file, comment):
    lines = (HERE / "sample" / file).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if f"// {comment}" in line]
    return f"{file}:{number}"


def judged(folder, script, *flags, **variables):
    """The finished process, and its report."""
    arguments = "run", "--report", "report.json", *flags, "sh", "-c", script
    done = run_in(folder, *arguments, **NO_ROCM | variables)
    return done, json.loads((folder / "report.json").read_text())


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(HERE / "sample", tmp_path / "a project")


def test_make(project):
    done, report = judged(project, "make", "--profile")
    assert (report["verdict"], report["launches"]) == ("pass", 1), done.stderr
    assert "last: 24" in done.stdout and "scale_kernel" in done.stderr
    assert "factor.h" in (project / "src/kernels.d").read_text()

    # One report for all processes, with files named from where `run` began.
    done, report = judged(project, "cd src; ../scale overrun; ../scale race; ../scale unknown")
    found = {finding["kind"]: finding for finding in report["findings"]}
    assert found["out-of-bounds"]["where"] == line_of("src/kernels.hip", "the store")
    assert line_of("main.cpp", "the allocation") in found["out-of-bounds"]["message"]
    assert found["global-race"]["where"] == line_of("main.cpp", "the copy")
    assert found["global-race"]["related"].startswith(line_of("src/kernels.hip", "the launch"))
    assert found["unsupported"]["message"] == "hipDeviceEnablePeerAccess is not modelled"
    [early] = judged(project, "./scale early")[1]["findings"]
    assert (early["kind"], early["where"]) == ("global-race", line_of("main.cpp", "the early read"))


@pytest.mark.skipif(not shutil.which("cmake"), reason="it needs CMake")
def test_cmake(project):
    done, report = judged(project, "cmake -B out && cmake --build out && ctest --test-dir out")
    assert report["launches"] == 2, done.stdout + done.stderr
    assert {(each["kind"], each["where"]) for each in report["findings"]} == {
        ("out-of-bounds", line_of("src/kernels.hip", "the store"))
    }
    with (project / "CMakeLists.txt").open("a") as file:
        file.write("find_package(rocblas REQUIRED)")
    done, report = judged(project, "cmake -B out")
    assert done.returncode == 3 and "rocblas is not available" in report["findings"][0]["message"]


def test_relocatable_code_and_the_runtimes_rarer_calls(project):
    build = "hipcc -fgpu-rdc -c square.hip && ar rcs libsquare.a square.o"
    done, report = judged(
        project, f"{build} && hipcc -fgpu-rdc runtime.hip -L. -lsquare && ./a.out"
    )
    assert (report["verdict"], report["findings"]) == ("pass", []), done.stderr
    assert done.stdout.splitlines() == [
        "total 114",
        "hipErrorCooperativeLaunchTooLarge",
        "512 of 1024",
        "3eaaaaab",  # rounded to nearest, whatever the host does
        "on the device: 1",
    ]
    [finding] = judged(project, "./a.out allocates")[1]["findings"]
    assert finding["kind"] == "unsupported" and "malloc and new" in finding["message"]
    alone = subprocess.run(["./a.out"], cwd=project, capture_output=True, text=True)
    assert "only under `mxfp4-bundle run`" in alone.stderr


@needs_rocm
def test_rocms_own_headers(project):
    done, report = judged(project, "hipcc reduce.cpp && ./a.out", ROCM_PATH=str(ROCM))
    assert (done.stdout, report["verdict"]) == ("sum: 8384\n", "pass"), done.stderr
    [finding] = judged(project, "./a.out twice", ROCM_PATH=str(ROCM))[1]["findings"]
    assert finding["kind"] == "lds-race"
    assert line_of("reduce.cpp", "the reuse") in finding["where"] + finding["related"]


def test_what_only_a_whole_rocm_has_is_unjudged_and_a_fault_is_not(project):
    done, report = judged(project, "hipcc reduce.cpp", ROCM_PATH="/mistyped")
    message = report["findings"][0]["message"]
    assert done.returncode == 3 and "mxfp4-bundle rocm" in message and "/mistyped" in message

    (project / "blas.cpp").write_text(
        'extern "C" int hipblasCreate(); int main() { hipblasCreate(); }'
    )
    assert judged(project, "hipcc blas.cpp -lhipblas")[0].returncode == 3

    (project / "bad.hip").write_text("\nint broken = ;")
    done, _ = judged(project, "hipcc -c bad.hip")
    assert done.returncode == 1 and f"{project}/bad.hip:2:14: error" in done.stderr


def test_an_old_rocm_is_unjudged(project):
    (old := project / "rocm/include/hip").mkdir(parents=True)
    (old / "hip_runtime.h").touch()
    (old / "hip_version.h").write_text("#define HIP_VERSION_MAJOR 6\n#define HIP_VERSION_MINOR 4")
    done, report = judged(project, "hipcc -c square.hip", ROCM_PATH=str(project / "rocm"))
    assert done.returncode == 3 and "HIP 6.4, which is too old" in report["findings"][0]["message"]


def test_a_torch_extension(project):
    use = "import torch, shift; x = torch.ones(3).cuda(); shift.add_one(x); print(x.tolist())"
    script = f"python setup.py -q build_ext --inplace >&2 && python -c '{use}'"
    done, report = judged(project / "extension", script)
    assert (done.stdout, report["launches"]) == ("[2.0, 2.0, 2.0]\n", 1), done.stderr


def test_headers_are_not_unpacked_over_other_files(project):
    before = sorted(os.listdir(project))
    result = run("rocm", project)
    assert result.exit_code == 2 and "holds other files" in result.output
    assert sorted(os.listdir(project)) == before


AITER = {
    "aiter/__init__.py": (
        "from .jit.core import compile_ops\n@compile_ops('module_answer')\ndef answer(): ...\n"
    ),
    "aiter/jit/core.py": """import ctypes, os, subprocess
def library(name):
    return f"{os.environ['AITER_JIT_DIR']}/{name}.so"
def build_module(name):
    os.makedirs(os.environ["AITER_JIT_DIR"], exist_ok=True)
    subprocess.run(["hipcc", "-shared", "csrc/answer.cu", "-o", library(name)], check=True)
def compile_ops(name, fc_name=None):
    def call():
        build_module(name)
        return ctypes.CDLL(library(name)).answer()
    return lambda function: call
""",
    "aiter/ops/triton/__init__.py": "",
    "csrc/answer.cu": 'extern "C" int answer() { return 42; }',
}


@needs_rocm
def test_aiters_jit_needs_the_headers_and_follows_its_source(tmp_path):
    for name, text in AITER.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    call = tmp_path, "python -c 'import aiter; print(aiter.answer())'", "--aiter=."
    done, report = judged(*call)
    assert done.returncode == 3 and "needs more headers" in report["findings"][0]["message"]
    for _ in ("built", "from the cache"):
        assert judged(*call, ROCM_PATH=str(ROCM))[0].stdout == "42\n"
    (tmp_path / "csrc/answer.cu").write_text(AITER["csrc/answer.cu"].replace("42", "43"))
    assert judged(*call, ROCM_PATH=str(ROCM))[0].stdout == "43\n"


@pytest.fixture(scope="module")
def endings(tmp_path_factory):
    folder = shutil.copytree(HERE / "sample", tmp_path_factory.mktemp("endings") / "project")
    assert judged(folder, "hipcc -w endings.hip")[0].returncode == 0
    return folder


@pytest.mark.parametrize(
    ("way", "status", "kinds"),
    [
        ("unsynced", 0, ["global-race"]),
        ("abrupt", 0, ["global-race"]),
        ("destructor", 0, ["out-of-bounds"]),
        ("freed", 0, ["out-of-bounds"]),
        ("beyond", 0, ["out-of-bounds"]),
        ("unzeroed", 0, ["uninitialized"]),
        ("reset", 0, ["out-of-bounds"]),
        ("orphan", 0, ["out-of-bounds"]),
        ("interrupted", -2, []),
        ("waits", 0, ["unsupported"]),
        ("destroyed", 0, ["launch"]),
        ("threads", 0, ["global-race"]),
        ("registered", 0, []),
    ],
)
def test_how_a_program_ends(endings, way, status, kinds):
    # A shell's background job, as CI may be, starts with SIGINT ignored.
    _, report = judged(
        endings, f"exec env --default-signal ./a.out {way}", "--max-instructions=10000"
    )
    errors = [each["kind"] for each in report["findings"] if each["severity"] == "error"]
    assert (report["status"], errors) == (status, kinds)


def test_each_pass_gets_its_flags(project):
    flags = "-fshort-enums -Wp,-DBOTH -Xarch_host -DHOST -Xarch_device -DDEVICE"
    done, _ = judged(
        project, f"hipcc -c {flags} flags.hip", HIPCC_COMPILE_FLAGS_APPEND="-DAPPENDED"
    )
    assert done.returncode == 0, done.stderr


def test_each_library_has_its_own_relocatable_code(project):
    (project / "part.hip").write_text("""#include <hip/hip_runtime.h>
        __device__ int twin() { return NUMBER; }
        static __global__ void say() { printf("%d", twin()); }
        extern "C" void launch() { say<<<1, 1>>>(); }""")
    build = "for n in 1 2; do hipcc -fgpu-rdc -shared -DNUMBER=$n part.hip -o $n.so; done"
    call = "from ctypes import CDLL; [each.launch() for each in [CDLL('./1.so'), CDLL('./2.so')]]"
    done, _ = judged(project, f'{build}; python -c "{call}"')
    assert done.stdout == "12", done.stderr
