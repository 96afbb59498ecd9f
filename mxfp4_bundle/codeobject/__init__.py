"""Reads gfx950 code objects: their image, kernels, instructions and source lines."""
