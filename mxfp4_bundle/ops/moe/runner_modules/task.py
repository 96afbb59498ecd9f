"""The `task` module that the leaderboard's runner puts beside a submission."""

from typing import Any

import torch

input_t = tuple[Any, ...]
output_t = torch.Tensor


class TestSpec:
    """Submissions import it only as an annotation."""
