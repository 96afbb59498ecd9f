"""What `--keep` leaves: a call's tensors, and the assembly that ran."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from mxfp4_bundle.codeobject.assembly import assembly_of
from mxfp4_bundle.problems.problem import Case
from mxfp4_bundle.verify.outcome import CallOutcome


def keep_call(folder: Path, stem: str, case: Case, outcome: CallOutcome) -> None:
    arrays: dict[str, Any] = outcome.trial.arrays(outcome.output)
    np.savez(folder / f"{_file_name(str(case))}.npz", **arrays)
    for launch, _ in outcome.call.launches:
        code, kernel = launch.code, re.split(r"[<(]", launch.kernel.display_name)[0]
        # Many shapes share a module of many kernels. The digest tells two builds apart.
        name = f"{case}-{kernel or 'kernel'}" if len(code.kernels) == 1 else stem
        file = folder / f"{_file_name(name)}.{code.path.parent.name[:8]}.s"
        file.write_text("\n".join(assembly_of(code, each) for each in code.kernels), "utf-8")


def _file_name(text: str) -> str:
    return re.sub(r"[^\w=,-]+", "_", text)[:150]
