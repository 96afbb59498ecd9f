"""FlyDSL: one kernel quantizes A once, and a second multiplies through two swizzled LDS buffers.

K advances in steps of eight blocks, where a block is the 32 values that share a scale. Quantized A
is padded with zeros to whole steps and whole tiles, so the GEMM reads it with no masks.
"""

import functools

import flydsl.compiler as flyc
import flydsl.expr as fx
import torch
from flydsl.expr import range_constexpr, rocdl

FLY_THREADS = 256
FLY_NOWHERE = 0x7FFFFFF0  # an offset past any buffer: a load gives zeros, and a store is dropped
FLY_FP4 = 4  # the MFMA's code for the format


def fly_buffer(pointer, size):
    return rocdl.get_buffer_rsrc(rocdl.make_buffer_ptr(pointer, size))


def fly_load(buffer, offset, words):
    kind = fx.Vector.make_type(words, fx.Int32) if words > 1 else fx.Int32.ir_type
    value = rocdl.raw_ptr_buffer_load(kind, buffer, fx.Int32(offset), fx.Int32(0))
    return fx.Vector(value) if words > 1 else fx.Int32(value)


def fly_store(buffer, offset, value):
    place = fx.Int32(offset).ir_value(), fx.Int32(0).ir_value()
    rocdl.raw_ptr_buffer_store(value.ir_value(), buffer, *place)


def fly_scale_offset(row, block, steps):
    """A dword holds the scales of rows r and r + 16, in blocks b and b + 4."""
    dword = (row // 32 * steps + block // 8) * 256 + block % 4 * 64 + row % 16 * 4
    return dword + block // 4 % 2 * 2 + row // 16 % 2


def fly_quantize_block(pairs):
    """Sixteen words of two bf16 each, to four words of FP4 and their scale."""
    largest = fx.Int32(0)
    for pair in pairs:
        for half in (pair & 0x7FFF, pair >> 16 & 0x7FFF):
            largest = (half > largest).select(half, largest)
    # Adding 0x20 steps the exponent up at 1.75; taking 2 divides by 4, FP4's top power of two.
    scale = (largest + 0x20 >> 7) - 2
    scale = (largest >= 0x7F80).select(fx.Int32(0xFF), (scale > 0).select(scale, fx.Int32(0)))
    divisor, words = (scale << 23).bitcast(fx.Float32), [fx.Int32(0)] * 4
    # The chip needs a gap after each byte's write, and the compiler leaves none after byte 0.
    for byte in (1, 2, 3, 0):
        for word in range(4):
            pair = pairs[4 * word + byte]
            low, high = ((half).bitcast(fx.Float32) for half in (pair << 16, pair & -0x10000))
            words[word] = fx.Int32(
                rocdl.cvt_scalef32_pk_fp4_f32(
                    fx.Int32.ir_type, words[word], low, high, divisor, byte
                )
            )
    return fx.Vector.from_elements(words), scale


def fly_mfma(acc, a, a_scales, a_byte, b, b_scales, b_byte):
    """B goes in first, which transposes the result, so that a lane gets four adjacent columns."""
    operands = [b, a, acc, FLY_FP4, FLY_FP4, b_byte, b_scales, a_byte, a_scales]
    kind = fx.Vector.make_type(4, fx.Float32)
    return fx.Vector(rocdl.mfma_scale_f32_16x16x128_f8f6f4(kind, operands))


@functools.cache
def fly_build(n, k, rows, columns):
    """A workgroup makes `rows` by `columns` of C. Each of its four waves takes all the rows."""
    blocks, steps = k // 32, (k + 255) // 256
    row_bytes, tile_bytes = 128 * steps, 128 * rows  # of quantized A, and of one LDS buffer
    pieces = tile_bytes // (16 * FLY_THREADS)  # of 16 bytes, that a thread moves in a step
    row_tiles, column_tiles = rows // 16, columns // 64  # of 16, for a wave

    @flyc.kernel
    def fly_quantize(a: fx.Pointer, a_q: fx.Pointer, a_scales: fx.Pointer, m: fx.Int32):
        """A thread takes one block."""
        index = fx.Int32(fx.block_idx.x) * FLY_THREADS + fx.Int32(fx.thread_idx.x)
        row, block = index // (8 * steps), index % (8 * steps)
        start = (block < blocks).select(2 * (row * k + 32 * block), fx.Int32(FLY_NOWHERE - 64))
        source = fly_buffer(a, 2 * m * k)
        quads = [fly_load(source, start + 16 * i, 4) for i in range_constexpr(4)]
        values, scale = fly_quantize_block([quad[i] for quad in quads for i in range_constexpr(4)])
        fly_store(fly_buffer(a_q, FLY_NOWHERE), 16 * index, values)
        place = fly_scale_offset(row, block, steps)
        fly_store(fly_buffer(a_scales, FLY_NOWHERE), place, fx.Int8(scale))

    @flyc.kernel
    def fly_gemm(
        a_q: fx.Pointer,
        a_scales: fx.Pointer,
        b: fx.Pointer,
        b_scales: fx.Pointer,
        c: fx.Pointer,
        m: fx.Int32,
    ):
        thread = fx.Int32(fx.thread_idx.x)
        lane_row, lane_block = thread % 16, thread // 16 % 4
        top = fx.Int32(fx.block_idx.x) * rows
        left = fx.Int32(fx.block_idx.y) * columns + thread // 64 * (columns // 4)
        a_in, a_scales_in = fly_buffer(a_q, FLY_NOWHERE), fly_buffer(a_scales, FLY_NOWHERE)
        b_in = fly_buffer(b, n * k // 2)
        b_scales_in = fly_buffer(b_scales, (n + 255) // 256 * 256 * 8 * steps)
        lds = fx.get_dyn_shared(fx.Int32)

        def in_lds(step, row, block):
            """The XOR spreads the sixteen rows that an MFMA reads over all the banks."""
            return lds + (step % 2 * tile_bytes + row * 128 + (block ^ row % 8) * 16) // 4

        def load_a(step):
            start = (top + thread // 8) * row_bytes + step * 128 + thread % 8 * 16
            return [fly_load(a_in, start + 32 * i * row_bytes, 4) for i in range_constexpr(pieces)]

        def stage_a(step, values):
            for i in range_constexpr(pieces):
                fx.ptr_store(values[i], in_lds(step, thread // 8 + 32 * i, thread % 8))
            fx.barrier()

        def load_operands(step):
            """What goes straight to registers: B, its scales, and A's scales."""
            block, loaded = 8 * step + lane_block, []
            for i in range_constexpr(2 * column_tiles):
                at = block + 4 * (i % 2)
                offset = (left // 16 + i // 2) * (8 * k) + at * 256 + lane_row * 16
                loaded.append(
                    fly_load(b_in, (at < blocks).select(offset, fx.Int32(FLY_NOWHERE)), 4)
                )
            # Past K, B's scales are padding, which may be NaN.
            kept = (block + 4 < blocks).select(
                fx.Int32(-1), (block < blocks).select(fx.Int32(0xFFFF), fx.Int32(0))
            )
            for i in range_constexpr(column_tiles // 2):
                loaded.append(
                    kept
                    & fly_load(
                        b_scales_in, fly_scale_offset(left + 32 * i + lane_row, block, steps), 1
                    )
                )
            for i in range_constexpr(row_tiles // 2):
                loaded.append(
                    fly_load(
                        a_scales_in, fly_scale_offset(top + 32 * i + lane_row, block, steps), 1
                    )
                )
            return loaded

        def multiply(step, state):
            acc, rest = list(state[: row_tiles * column_tiles]), state[row_tiles * column_tiles :]
            weights, scales = rest[: 2 * column_tiles], rest[2 * column_tiles :]
            kind = fx.Vector.make_type(4, fx.Int32)
            for half in range_constexpr(2):
                for i in range_constexpr(row_tiles):
                    a = fx.ptr_load(in_lds(step, 16 * i + lane_row, 4 * half + lane_block), kind)
                    for j in range_constexpr(column_tiles):
                        acc[i * column_tiles + j] = fly_mfma(
                            acc[i * column_tiles + j],
                            *(a, scales[column_tiles // 2 + i // 2], 2 * half + i % 2),
                            *(weights[2 * j + half], scales[j // 2], 2 * half + j % 2),
                        )
            return acc

        zeros = [fx.Vector.filled(4, 0.0, fx.Float32)] * (row_tiles * column_tiles)
        first_a, state = load_a(fx.Int32(0)), zeros + load_operands(fx.Int32(0))
        stage_a(fx.Int32(0), first_a)
        for index, carried in range(0, steps - 1, 1, init=state):
            step = fx.Int32(index)
            next_a, next_operands = load_a(step + 1), load_operands(step + 1)
            acc = multiply(step, list(carried))
            stage_a(step + 1, next_a)
            state = yield acc + next_operands
        acc = multiply(fx.Int32(steps - 1), list(state))

        c_out = fly_buffer(c, 2 * m * n)  # whose end drops the rows past M
        for i in range_constexpr(row_tiles * column_tiles):
            row = top + 16 * (i // column_tiles) + lane_row
            column = left + 16 * (i % column_tiles) + 4 * lane_block
            offset = (column < n).select(2 * (row * n + column), fx.Int32(FLY_NOWHERE))
            fly_store(c_out, offset, acc[i].to(fx.BFloat16).bitcast(fx.Int32))

    @flyc.jit
    def launch(
        a: fx.Pointer,
        a_q: fx.Pointer,
        a_scales: fx.Pointer,
        b: fx.Pointer,
        b_scales: fx.Pointer,
        c: fx.Pointer,
        m: fx.Int32,
        queue,
    ):
        tiles, where = (m + rows - 1) // rows, flydsl_launch_options(queue) if IS_LIBRARY else {}  # noqa: F821
        fly_quantize(a, a_q, a_scales, m).launch(
            grid=(tiles * (rows * steps * 8 // FLY_THREADS), 1, 1),
            block=(FLY_THREADS, 1, 1),
            **where,
        )
        fly_gemm(a_q, a_scales, b, b_scales, c, m).launch(
            grid=(tiles, (n + columns - 1) // columns, 1),
            block=(FLY_THREADS, 1, 1),
            smem=2 * tile_bytes,
            **where,
        )

    return launch


def flydsl_two_stage(a, b_shuffle, b_scale_sh, rows, columns):
    (m, k), n = a.shape, b_shuffle.shape[0]
    padded_blocks = (m + rows - 1) // rows * rows * ((k + 255) // 256 * 8)
    a_q = a.new_empty(16 * padded_blocks, dtype=torch.uint8)
    a_scales = a.new_empty(padded_blocks, dtype=torch.uint8)
    c = a.new_empty((m, n))
    tensors = (a, a_q, a_scales, b_shuffle, b_scale_sh, c)
    pointers = [flyc.from_c_void_p(fx.Uint8, tensor.data_ptr()) for tensor in tensors]
    queue = flydsl_queue() if IS_LIBRARY else 0  # noqa: F821
    fly_build(n, k, rows, columns)(*pointers, m, queue)
    return c
