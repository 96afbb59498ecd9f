"""Its first argument chooses what it does."""

import os
import subprocess
import sys

import kernels

way = sys.argv[1]
print(__name__, sys.argv[1:])
words = kernels.hip(kernels.RACY if way == "dies" else kernels.REVERSE, kernels.zeros() + 5)
if way == "dies":
    os.abort()
if way == "unknown":
    kernels.hip(kernels.UNKNOWN, words).sum()
if way == "raises":
    raise ValueError("its own")
if way == "exits":
    kernels.library.leave()
if way == "spawns":
    subprocess.run([sys.executable, __file__, "dies"])
if way == "tunes":
    kernels.unmasked_kernel[(1,)](words[:64].clone())
