"""Runs one GPU's part of Qwen3-32B's MLP, with random weights, through the library.

After `mxfp4-bundle build`, run it with `python` on an MI355X, or with `mxfp4-bundle run` anywhere.
"""

import torch
from dist.mxfp4_mm import mxfp4_mm, prepare_weight

from mxfp4_bundle import quantize

HIDDEN, INTERMEDIATE = 5120, 25600 // 8


class Mxfp4Linear(torch.nn.Module):
    """Quantizes and shuffles its weight once. Each call quantizes only its input."""

    def __init__(self, weight: torch.Tensor) -> None:
        super().__init__()
        shuffled, scales = prepare_weight(*quantize(weight))
        self.register_buffer("weight", shuffled)
        self.register_buffer("scales", scales)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return mxfp4_mm(x, self.weight, self.scales)


def random_layer(outputs: int, inputs: int) -> Mxfp4Linear:
    weight = torch.randn(outputs, inputs, dtype=torch.bfloat16, device="cuda")
    return Mxfp4Linear(weight / inputs**0.5)


def main() -> None:
    gate_up, down = random_layer(2 * INTERMEDIATE, HIDDEN), random_layer(HIDDEN, INTERMEDIATE)

    def mlp(x: torch.Tensor) -> torch.Tensor:
        gate, up = gate_up(x).chunk(2, dim=1)
        return down(torch.nn.functional.silu(gate) * up)

    for batch in (1, 7, 48):
        x = torch.randn(batch, HIDDEN, dtype=torch.bfloat16, device="cuda")
        eager = mlp(x)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            replayed = mlp(x)
        graph.replay()
        torch.testing.assert_close(replayed, eager)
        print(f"batch {batch}: output {list(eager.shape)}, the same from a captured graph")


if __name__ == "__main__":
    main()
