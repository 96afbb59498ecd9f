"""Variants: thin templates that say which shapes a kernel serves, and with which parameters."""

from mxfp4_bundle.bundle.variants.catalog import Catalog
from mxfp4_bundle.bundle.variants.variant import Choice, Param, Rejection, Value, Variant

__all__ = ["Catalog", "Choice", "Param", "Rejection", "Value", "Variant"]
