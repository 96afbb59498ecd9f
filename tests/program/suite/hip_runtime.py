"""HIP's runtime, called as C would. Each test passes."""

import contextlib
import ctypes
from ctypes import byref, c_size_t, c_void_p

import pytest

from mxfp4_bundle.backends.program import Program

hip = ctypes.CDLL("libamdhip64.so")
SIZE, TO_HOST = c_size_t(64), 2
UNSUPPORTED, INVALIDATED, UNJOINED, IMPLICIT, CAPTURED_EVENT = 900, 901, 904, 906, 907


def new(function, *arguments):
    handle = c_void_p()
    assert function(byref(handle), *arguments) == 0
    return handle


def stream():
    return new(hip.hipStreamCreateWithFlags, 1)


def recorded(on):
    hip.hipEventRecord(event := new(hip.hipEventCreate), on)
    return event


@contextlib.contextmanager
def finding(words):
    """Expects one, and keeps it from the plugin."""
    gpu = Program.joined.gpu
    tell, gpu.on_news = gpu.on_news, lambda: None
    try:
        yield
        hip.hipDeviceSynchronize()
    finally:
        gpu.on_news, found, gpu.activity.findings = tell, gpu.activity.findings, []
    assert words in found[0].message


def fork(origin, memory):
    hip.hipStreamWaitEvent(side := stream(), recorded(origin), 0)
    return hip.hipMemsetAsync(memory, 0, SIZE, side)


@pytest.mark.parametrize(
    ("call", "mode", "statuses"),
    [
        (lambda s, m: hip.hipMalloc(byref(c_void_p()), SIZE), 0, (UNSUPPORTED, INVALIDATED)),
        (lambda s, m: hip.hipMalloc(byref(c_void_p()), SIZE), 2, (0, 0)),
        (lambda s, m: hip.hipFree(m), 1, (UNSUPPORTED, INVALIDATED)),
        (lambda s, m: hip.hipMemset(m, 0, SIZE), 2, (IMPLICIT, INVALIDATED)),
        (lambda s, m: hip.hipStreamSynchronize(s), 2, (UNSUPPORTED, INVALIDATED)),
        (lambda s, m: hip.hipEventSynchronize(recorded(s)), 0, (CAPTURED_EVENT, INVALIDATED)),
        (fork, 0, (0, UNJOINED)),
    ],
)
def test_a_capture_refuses(call, mode, statuses):
    memory = new(hip.hipMalloc, SIZE)
    hip.hipStreamBeginCapture(origin := stream(), mode)
    assert (call(origin, memory), hip.hipStreamEndCapture(origin, byref(c_void_p()))) == statuses


def download():
    memory, pinned, side = new(hip.hipMalloc, SIZE), new(hip.hipHostMalloc, SIZE, 0), stream()
    hip.hipMemsetAsync(memory, 7, SIZE, side)
    hip.hipMemcpyAsync(pinned, memory, c_size_t(32), TO_HOST, side)
    return pinned, side


def test_pinned_memory_is_the_hosts_once_it_has_waited():
    pinned, side = download()
    ctypes.memset(pinned.value + 32, 1, 1)
    hip.hipEventSynchronize(recorded(side))
    assert ctypes.string_at(pinned, 33) == 32 * b"\7" + b"\1"


def test_pinned_memory_is_not_the_hosts_before():
    with finding("the host reads byte offset 31"):
        ctypes.string_at(download()[0].value + 31, 1)


def test_a_host_function_runs_in_its_streams_order():
    (pinned, side), seen = download(), []
    function = ctypes.CFUNCTYPE(None, c_void_p)(lambda at: seen.append(ctypes.string_at(at, 1)))
    hip.hipLaunchHostFunc(side, function, pinned)
    assert hip.hipStreamSynchronize(side) == 0 and seen == [b"\7"]


def test_a_free_in_one_streams_order_does_not_wait_for_another():
    memory = new(hip.hipMalloc, SIZE)
    hip.hipMemsetAsync(memory, 0, SIZE, stream())
    with finding("hipFreeAsync on stream"):
        hip.hipFreeAsync(memory, stream())


def test_a_copy_within_the_device_does_not_wait():
    first, second = new(hip.hipMalloc, SIZE), new(hip.hipMalloc, SIZE)
    hip.hipMemcpy(first, second, SIZE, 3)
    with finding("a memcpy on the default stream writes"):
        hip.hipMemsetAsync(first, 0, SIZE, stream())


def test_rows_are_padded():
    memory = new(hip.hipMallocPitch, byref(pitch := c_size_t()), c_size_t(100), c_size_t(3))
    assert pitch.value == 256 and hip.hipMemset(memory, 0, c_size_t(768)) == 0
