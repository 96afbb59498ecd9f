"""shapes.yaml: which variant serves which shape."""

from mxfp4_bundle.bundle.config.reading import TARGETS, Config, Entry, find_config, load_config
from mxfp4_bundle.bundle.config.writing import check_writable, write_choices

__all__ = [
    "TARGETS",
    "Config",
    "Entry",
    "check_writable",
    "find_config",
    "load_config",
    "write_choices",
]
