"""The operations that the project has kernels for. Only registry.py imports one by name."""
