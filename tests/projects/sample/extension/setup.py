from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

# With load_inline's standard, it shares the other tests' precompiled headers.
shift = CUDAExtension("shift", ["shift.cu"], extra_compile_args=["-std=c++17"])
setup(name="shift", ext_modules=[shift], cmdclass={"build_ext": BuildExtension})
