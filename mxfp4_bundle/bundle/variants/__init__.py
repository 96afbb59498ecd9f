"""Variants: thin templates that say which shapes a kernel serves, and with which parameters."""

from mxfp4_bundle.bundle.variants.catalog import Catalog
from mxfp4_bundle.bundle.variants.variant import GENERIC, Choice, Param, Rejection, Value, Variant

__all__ = ["GENERIC", "Catalog", "Choice", "Param", "Rejection", "Value", "Variant"]
