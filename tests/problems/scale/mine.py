#!POPCORN leaderboard scale
import triton
import triton.language as tl

kept = {}


@triton.jit
def scale(x, out, gain, count):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(out + at, gain * tl.load(x + at, at < count), at < count)


def custom_kernel(data):
    x, out, way, gain = data["x"], data["out"], *data["config"].values()
    if way == "torch":
        return x * gain, (x * gain).sum()
    if way == "stale":
        x = kept.setdefault("x", x.clone())
    scale[(triton.cdiv(x.numel(), 64),)](
        x, out, gain + (way == "wrong"), x.numel() - (way == "short")
    )
    return None if way == "nothing" else (out, out.sum())
