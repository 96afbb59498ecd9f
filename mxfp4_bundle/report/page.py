"""A profile as one offline page, with no script."""

from pathlib import Path

import jinja2

from mxfp4_bundle.profile import Profile
from mxfp4_bundle.profile.kernels import ProgramProfile
from mxfp4_bundle.report import charts, comparisons, profiles
from mxfp4_bundle.report.names import kernel_label
from mxfp4_bundle.serving.comparison import Comparison
from mxfp4_bundle.timing.replay import ACTIVITIES


def render_page(
    ours: Profile, other: Profile | None = None, comparison: Comparison | None = None
) -> str:
    """Both profiles must be of the same shapes."""
    others = {case.shape: case for case in other.cases} if other else {}
    pairs = [(case, others.get(case.shape)) for case in ours.cases]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.j2").render(
        ours=ours,
        other=other,
        pairs=pairs,
        is_program=isinstance(ours, ProgramProfile),
        basis=ours.basis,
        activities=ACTIVITIES,
        comparison=comparison,
        kernel_label=kernel_label,
        charts=charts,
        comparisons=comparisons,
        profiles=profiles,
    )
