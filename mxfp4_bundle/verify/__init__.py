"""Runs a file against the reference. It knows nothing of templates or variants."""

from mxfp4_bundle.problems.problem import Case
from mxfp4_bundle.verify.results import CaseResult, Report
from mxfp4_bundle.verify.run import verify, verify_cases

__all__ = ["Case", "CaseResult", "Report", "verify", "verify_cases"]
