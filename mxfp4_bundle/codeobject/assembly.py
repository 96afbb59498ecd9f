"""A kernel's instructions as text, under the source lines that they came from."""

from mxfp4_bundle.codeobject.code_object import CodeObject


def assembly_of(code: CodeObject, name: str) -> str:
    kernel, last = code.kernels[name], None
    lines = [
        f"; {kernel.display_name}",
        f"; {kernel.vgprs} vector registers, {kernel.sgprs} scalar registers, "
        f"{kernel.lds_bytes} bytes of static LDS, {kernel.spills} spills",
        f"{name}:",
    ]
    for address, _, text in code.instructions_of(name):
        if (frames := code.frames(address)) and frames != last:
            callers = f" (from {', '.join(map(str, frames[1:]))})" if frames[1:] else ""
            lines.append(f"; {frames[0]}{callers}: {frames[0].text.strip()}".rstrip(": "))
            last = frames
        lines.append(f"    {text:<75} ; {address:#x}")
    return "\n".join(lines) + "\n"
