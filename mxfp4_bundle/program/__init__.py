"""Runs any Python program with an emulated MI355X."""
