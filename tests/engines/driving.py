"""Runs the scripts beside this in a real engine, which `make test-engines` installs."""

import json
import os
from pathlib import Path

from command_line import run_in

HERE = Path(__file__).parent
ENGINES = HERE.parents[1] / "build/engines"


def tool(folder, *arguments, **variables):
    done = run_in(folder, *arguments, **variables)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout + done.stderr


def drive(script, project, *arguments, library="dist/mxfp4_mm.py", **variables):
    """What it printed as JSON, all its output, and the report."""
    variables |= {
        "PYTHONPATH": os.pathsep.join(
            [str(ENGINES), *filter(None, [os.environ.get("PYTHONPATH")])]
        ),
        "MXFP4_BUNDLE_LIBRARY": library,
        "TORCH_EXTENSIONS_DIR": str(project.parent / "extensions"),
        "TVM_FFI_DISABLE_TORCH_C_DLPACK": "1",
        "VLLM_CACHE_ROOT": str(project / "vllm-cache"),
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "HF_HUB_OFFLINE": "1",
    }
    command = "run", "--strict", "--report", "report.json", HERE / script, *arguments
    output = tool(project, *command, **variables)
    printed = json.loads(next(line for line in output.splitlines() if line.startswith('{"')))
    return printed, output, json.loads((project / "report.json").read_text())
