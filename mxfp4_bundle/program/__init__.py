"""Runs any program with an emulated MI355X."""
