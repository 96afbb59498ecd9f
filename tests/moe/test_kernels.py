"""The kernels for experts on the emulator, under every check."""

import os
import random
import subprocess
import sys
from pathlib import Path

from mxfp4_bundle.bundle import render_draft
from mxfp4_bundle.bundle.config import Config
from mxfp4_bundle.bundle.variants import Catalog, Choice
from mxfp4_bundle.ops.moe.shape import MoeShape
from mxfp4_bundle.ops.moe.signature import MOE_ACTIVATIONS, MOE_INPUTS
from mxfp4_bundle.verify import verify

COUNT = int(os.environ.get("MXFP4_BUNDLE_TEST_CHOICES", "3"))


def drawn_choice(draw, variant, inputs):
    while True:
        experts, top_k = draw.choice([2, 5, 67]), draw.randint(1, 4)
        widths = 32 * draw.randint(1, 20), 32 * draw.randint(1, 18)
        activation = draw.choice(list(MOE_ACTIVATIONS))
        shape = MoeShape(
            draw.randint(2, 60), *widths, experts, top_k, activation, inputs, draw.randint(0, 1)
        )
        params = {name: draw.choice(param.search) for name, param in variant.params.items()}
        if isinstance(choice := variant.fit(shape, params, 1), Choice):
            return choice


def test_seeded_shapes_formats_and_parameters(tmp_path):
    """verify's later calls bring ids of -1, repeated ids, and one expert with every token."""
    draw, catalog = random.Random(19), Catalog(None, "library")
    choices = [
        drawn_choice(draw, catalog.variant(name), MOE_INPUTS[i % 3])
        for name in ("moe_columns", "moe_grouped")
        for i in range(COUNT)
    ]
    (file := tmp_path / "experts.py").write_text(
        render_draft(Config.from_choices(catalog, choices), "library")
    )
    served = {end: choice for choice in choices for end in choice.span.ends}
    report = verify(file, list(served), strict=True)
    assert [
        (str(served[c.case.shape]), c.case.shape, c.findings[0].message)
        for c in report.cases
        if c.verdict != "pass"
    ] == []


def test_every_form_of_the_call(tmp_path):
    calls = Path(__file__).with_name("calls.py")
    command = [sys.executable, "-m", "pytest", "-q", "--gfx950-strict", calls]
    environment = os.environ | {"TORCH_EXTENSIONS_DIR": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
