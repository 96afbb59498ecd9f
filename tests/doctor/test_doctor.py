import json
import os
import subprocess
import sys

from command_line import run

WITHOUT_THE_EXTRA = """
import sys
from mxfp4_bundle import cli
from mxfp4_bundle.base import errors
from mxfp4_bundle.toolchain import compiler
sys.modules.update(dict.fromkeys(errors._VERIFY_EXTRA))
compiler.package_folder = lambda name: None
compiler.find_rocm = lambda: None
for command in sys.argv[1:]:
    cli.main(command.split(), standalone_mode=False)
"""


def test_doctor_reports_what_is_here(tmp_path, monkeypatch):
    (tmp_path / "popcorn-cli").touch(0o755)
    (tmp_path / "built").write_bytes(bytes(3_000_000))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("MXFP4_BUNDLE_CACHE", str(tmp_path))
    monkeypatch.setenv("MXFP4_BUNDLE_AITER_KERNELS", "absent")
    done = run("doctor", "--json")
    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    assert done.exit_code == 0 and checks["compiler"]["detail"].startswith("clang 2")
    assert checks["popcorn"]["detail"] == str(tmp_path / "popcorn-cli")
    assert checks["cache"]["detail"] == f"{tmp_path}, 3 MB of 5,000"
    missing = checks["AMD's code objects"]
    assert not missing["found"] and "pip install" in missing["detail"]


def test_doctor_and_results_need_no_verify_extra(tmp_path):
    (tmp_path / "log").write_text("k: 512; m: 4; n: 2880; seed: 1\n 6.25 us\n")
    done = subprocess.run(
        [
            sys.executable,
            "-c",
            WITHOUT_THE_EXTRA,
            "--help",
            "doctor",
            "results add log",
            "results list",
        ],
        cwd=tmp_path,
        env=os.environ | {"PATH": str(tmp_path), "MXFP4_BUNDLE_COMPILER": ""},
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    rows = [line.split() for line in done.stdout.splitlines()]
    missing = {row[0] for row in rows if row[1:2] == ["missing"]}
    assert missing >= {"compiler", "torch", "Triton", "popcorn"}
    assert ["would", "enable:", "submit"] in rows
    assert rows[-1][-2:] == ["6.25", "-"] and "`verify` extra" in done.stderr
