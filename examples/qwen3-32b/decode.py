"""Runs Qwen3-32B's MLP, with random weights, through the library. It needs an MI355X.

mxfp4-bundle build --target library && python decode.py
"""

import torch
from dist.mxfp4_mm import mxfp4_mm

from mxfp4_bundle.mxfp4 import quantize, shuffle_scales, shuffle_weight

HIDDEN, INTERMEDIATE = 5120, 25600


class Mxfp4Linear(torch.nn.Module):
    """Quantizes and shuffles its weight once. Each call quantizes only its input."""

    def __init__(self, weight: torch.Tensor) -> None:
        super().__init__()
        packed, scales = quantize(weight)
        self.register_buffer("weight", shuffle_weight(packed))
        self.register_buffer("scales", shuffle_scales(scales))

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
