"""What `verify`, `profile` and `bench` need from the place where a file runs."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from mxfp4_bundle.backends.submission import import_file
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.fake_rocm.activity import Activity
from mxfp4_bundle.problems.problem import Entry, Problem
from mxfp4_bundle.problems.trial import Role, Trial, tensors_of, with_tensors


class Backend(ABC):
    """There can be only one in a process."""

    name: str
    torch_device: str
    gpu_type = "cuda"  # as torch names the device
    has_real_gfx950 = False
    clean_room: Callable[[Any, Any], Any] | None = None
    is_spoiled = False  # by a fault, so that the next case needs a new process

    @abstractmethod
    def watch(self, action: Callable[[], Any]) -> Activity:
        """Run some of the file's code, and wait for the GPU. Its faults become findings."""

    @abstractmethod
    def referencing(self) -> contextlib.AbstractContextManager[None]: ...

    def load(self, path: Path, problem: Problem) -> Activity:
        """Import the file. The result is its entry point, or None if the import failed."""
        return self.watch(lambda: problem.entry_of(import_file(path)))

    def call(self, entry: Entry, inputs: Any, schedule: int = 0) -> Activity:
        """`schedule` seeds the order of the workgroups, where that can be chosen."""
        return self.watch(lambda: entry(inputs))

    def on_callers_stream(self, entry: Entry) -> Entry:
        """`entry`, called with a side stream current, where work that strays from it shows."""
        return entry

    def upload(self, trial: Trial) -> Any:
        """The trial's inputs, at new addresses."""
        inputs = trial.inputs()
        pairs = zip(tensors_of(inputs), trial.roles(inputs), strict=True)
        return with_tensors(inputs, (self.copy_of(values, role) for values, role in pairs))

    @abstractmethod
    def copy_of(self, values: torch.Tensor, role: Role) -> torch.Tensor: ...

    def overwrite(self, tensor: torch.Tensor, values: torch.Tensor, role: Role) -> None:
        role.bytes_of(tensor).copy_(role.bytes_of(values))

    def readable(self, tensor: torch.Tensor) -> torch.Tensor:
        """The same memory, as the tensor that is quickest to compute with."""
        return tensor

    def is_owed_to_a_kernel(self, tensor: torch.Tensor, call: Activity) -> bool:
        """False if it is known that no kernel of the call had a part in its values."""
        return True

    def undefined(self, tensor: torch.Tensor) -> torch.Tensor | None:
        """Which elements have undefined bits, if any are known to."""
        return None

    def explain_undefined(self, element: torch.Tensor) -> Finding | None:
        """The load behind them; None if simply nothing has written the element."""
        return None

    @contextlib.contextmanager
    def filled_with(self, byte: int) -> Iterator[None]:
        """Within this, undefined memory holds another byte, where that can be chosen."""
        yield
