"""Python imports this as it starts, when its folder is on PYTHONPATH. See ../program.py."""

import importlib.machinery
import importlib.util
import os
import sys

sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
if hidden := importlib.machinery.PathFinder.find_spec(__name__):  # the system's own
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))  # type: ignore[union-attr]
# Another installation's Python, as a build may start, has neither this package nor its torch.
if os.path.isdir(os.environ.get("MXFP4_BUNDLE_PROGRAM", "")) and importlib.util.find_spec(
    "mxfp4_bundle"
):
    from mxfp4_bundle.backends.program import start

    start()
