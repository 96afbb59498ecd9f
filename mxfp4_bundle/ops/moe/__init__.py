"""MXFP4 mixture of experts: each token goes through the gated MLPs of a few experts."""
