"""Its first argument chooses what it does."""

import os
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
