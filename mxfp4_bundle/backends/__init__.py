"""Where a file runs: on the emulator, or on a real GPU."""
