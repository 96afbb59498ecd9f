import pytest

from mxfp4_bundle.codeobject.demangle import display_name

NAMES = {
    "_Z4gemmILi16EEvPf": "gemm<16>",
    "_Z5scaleIDF16_EvPT_": "scale<_Float16>",
    "_Z5scaleIDF16bEvPT_": "scale<__bf16>",
    "_ZN12_GLOBAL__N_14copyEPFviE": "copy",
    "_ZN5aiter6f4gemmE": "aiter::f4gemm",
    "add_kernel": "add_kernel",
    "f": "f",  # which is also how `float` is mangled
    "_Z9cut": "_Z9cut",
}


@pytest.mark.parametrize("symbol", NAMES)
def test_a_kernel_has_its_authors_name(symbol):
    assert display_name(symbol) == NAMES[symbol]
