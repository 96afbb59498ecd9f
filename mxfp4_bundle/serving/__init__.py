"""Serving a model: its layers, the engines' plugins, and AMD's times to compare with."""
