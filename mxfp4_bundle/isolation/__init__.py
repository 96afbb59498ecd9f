"""Runs a stranger's code in a child process, under limits. It is no sandbox."""
