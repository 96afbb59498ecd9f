import pytest

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.fake_rocm.aiter_kernels import find_kernels
from mxfp4_bundle.toolchain.compiler import find_objdump


@pytest.fixture(scope="session")
def kernels():
    """AMD's kernels, for tests that need them."""
    if not find_objdump():
        pytest.skip("llvm-objdump is not installed")
    try:
        return find_kernels()
    except UnjudgedError as missing:
        pytest.skip(str(missing))
