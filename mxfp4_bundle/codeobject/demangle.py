"""Turns a kernel's symbol into the name that its author wrote."""


def display_name(symbol: str) -> str:
    """`_Z4gemmILi16EEvPf` gives `gemm<16>`. A name that cannot be read is returned as it is."""
    import pycxxfilt  # of the `verify` extra, which `doctor` does without

    try:
        text = pycxxfilt.demangle(symbol) if symbol.startswith("_Z") else None
    except ValueError:
        text = None
    text = (
        (text or symbol).replace("(anonymous namespace)::", "").replace("std::bfloat16_t", "__bf16")
    )
    return _without_arguments(text).removeprefix("void ")


def _without_arguments(text: str) -> str:
    depth = 0
    for at in range(text.rfind(")"), 0, -1):
        depth += {")": 1, "(": -1}.get(text[at], 0)
        if depth == 0:
            return text[:at]
    return text
