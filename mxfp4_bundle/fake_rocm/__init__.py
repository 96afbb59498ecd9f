"""Makes a process look as if it had ROCm and one MI355X, which is the emulator."""
