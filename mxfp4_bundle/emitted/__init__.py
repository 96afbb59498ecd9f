"""Python that goes into a bundle, where it stands alone.

The bundler inlines a module with all that it imports from this project, so such a module imports
nothing else of it, and its top-level names share one file with those of users' kernels.
"""
