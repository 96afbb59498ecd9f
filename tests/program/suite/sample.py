"""A suite for the plugin to run. A name's first word is the outcome that it should have."""

import ctypes
import multiprocessing
import unittest

import pytest
import torch
from triton_kernels import double, ramp

import kernels
from kernels import hip, zeros

assert torch.cuda.is_available()


def test_passed_triton_and_a_reference():
    torch.testing.assert_close(double(ramp()), ramp() @ (2 * torch.eye(100, device="cuda")))


def test_passed_hip():
    assert hip(kernels.REVERSE, ramp(128).int()).tolist() == list(reversed(range(128)))


def test_failed_race():
    hip(kernels.RACY, zeros())


def test_passed_accepted_race():
    hip(kernels.ACCEPTED, zeros())


def test_failed_out_of_bounds():
    double(ramp(), 128)


def test_failed_assertion_in_a_kernel():
    hip(kernels.INSIST, zeros()).sum()


def test_skipped_unknown_instruction():
    assert hip(kernels.UNKNOWN, zeros()).sum() == 5


def test_failed_undefined_in_a_comparison():
    bool((double(ramp(), 90) == 2 * ramp()).all())


def test_failed_undefined_on_the_host():
    (double(ramp(), 90).cpu().double() + 1).sum().item()


def test_failed_undefined_through_a_kernel():
    double(torch.empty(8, device="cuda")).tolist()


def test_passed_undefined_that_is_left_out():
    out = double(ramp(), 90)
    assert out[:90].sum().item() == 89 * 90 == torch.where(ramp() < 90, out, 0).sum().item()


def test_passed_backward():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return double(x)

        @staticmethod
        def backward(ctx, gradient):
            assert gradient.is_cuda and torch.empty(1, device=gradient.device).is_cuda
            return double(gradient.contiguous())

    x = torch.tensor([1.0, 2.0], device="cuda", requires_grad=True)
    (Double.apply(x) ** 2).sum().backward()
    assert x.grad.is_cuda and x.grad.tolist() == [8, 16]
    layer = torch.nn.Linear(2, 3).cuda()
    layer(x).sum().backward()
    assert layer.weight.grad.is_cuda and layer.weight.grad[0].tolist() == [1, 2]


def test_passed_operations_that_only_a_gpu_has():
    assert torch.histc(ramp(4).long(), 2, 0, 3).tolist() == [2, 2]
    halves = torch.ones(2, 2, device="cuda", dtype=torch.bfloat16)
    assert torch.mm(halves, halves, out_dtype=torch.float32).dtype == torch.float32
    assert ramp(4).to(torch.float8_e4m3fn).flip(0).float().tolist() == [3, 2, 1, 0]


def test_passed_host_tensors_stay_there():
    assert torch.dot(torch.ones(3), torch.ones(3)) == 3
    assert not torch.cat([torch.empty(0), torch.ones(3)]).is_cuda
    assert torch.cat([torch.empty(0, device="cuda"), ramp()]).is_cuda
    assert torch.empty(0, device="cuda").is_cuda and not torch.empty(0).is_cuda
    with pytest.raises(TypeError):
        ramp().numpy()


def locked_sum(takes_the_lock):
    total = torch.zeros(256, device="cuda")
    kernels.locked_sum_kernel[(9,)](zeros(), total, takes_the_lock)
    assert (total == 9).all()


def test_passed_lock():
    locked_sum(True)


def test_failed_lock_that_is_not_taken():
    locked_sum(False)


def test_failed_in_a_forked_child():
    child = multiprocessing.get_context("fork").Process(target=double, args=(ramp(), 128))
    child.start()
    child.join()


def test_failed_second_configuration():
    kernels.unmasked_kernel[(1,)](zeros()[:64].clone())


def test_skipped_kernel_for_another_triton():
    kernels.newer_kernel[(1,)](zeros())


def test_failed_kernel_for_no_triton():
    kernels.unmasked_kernel.fn[(1,)](zeros(), BLOCK=3)


def test_skipped_sparse_tensor():
    ramp().to_sparse()


def test_failed_stream_that_does_not_wait():
    x = double(ramp())
    with torch.cuda.stream(torch.cuda.Stream()):
        double(x)


def test_failed_stream_that_is_not_waited_for():
    side, words = torch.cuda.Stream(), zeros()
    side.wait_stream(torch.cuda.current_stream())
    hip(kernels.COUNT, words, side).sum()


def test_passed_streams_with_events():
    side, words = torch.cuda.Stream(), hip(kernels.COUNT, zeros())
    side.wait_stream(torch.cuda.current_stream())
    hip(kernels.COUNT, words, side)
    side.record_event().wait()
    assert words.sum() == 256


def test_passed_streams_on_two_halves():
    words = torch.zeros(256, dtype=torch.int32, device="cuda")
    torch.cuda.synchronize()
    for half in words.chunk(2):
        hip(kernels.COUNT, half, torch.cuda.Stream())
    torch.cuda.synchronize()
    assert words.sum() == 256


def on_a_side_stream(action):
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        return action()


def test_failed_long_after():
    rows = torch.zeros(300, 8, device="cuda")
    on_a_side_stream(lambda: rows[7].add_(1))
    for row in rows[8:]:
        row.add_(1)
    rows.sum()


def test_failed_two_streams_with_one_ticket_counter():
    tickets = zeros()
    for words in (zeros(), zeros()):
        with torch.cuda.stream(side := torch.cuda.Stream()):
            side.wait_stream(torch.cuda.default_stream())
            kernels.last_one_sums_kernel[(4,)](tickets, words, words[1:])


def test_passed_two_streams_that_add():
    total = zeros()
    on_a_side_stream(lambda: kernels.add_kernel[(4,)](total))
    kernels.add_kernel[(4,)](total)
    torch.cuda.synchronize()
    assert total[0] == 8


def reuse_after_a_free(is_recorded):
    x, side = ramp(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        double(x)
    if is_recorded:
        x.record_stream(side)
    del x
    ramp(7)


def test_failed_free_with_no_record():
    reuse_after_a_free(False)


def test_passed_free_with_a_record():
    reuse_after_a_free(True)


def test_failed_new_tensor_on_a_stream_that_does_not_wait():
    torch.cuda.synchronize()
    ramp()
    out = torch.empty(100, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        out.zero_()


def test_failed_download_that_is_not_waited_for():
    ramp().to("cpu", non_blocking=True).numpy().sum()


def test_failed_upload_whose_source_changes():
    host = torch.zeros(100).pin_memory()
    host[50:].to("cuda", non_blocking=True)
    host[:50] = host[50:]
    host[60] = 1


def test_failed_graph_whose_input_is_gone():
    x, graph = ramp(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x + 1
    del x
    graph.replay()


def test_failed_capture_that_is_not_joined():
    x, side = ramp(), torch.cuda.Stream()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            x.add_(1)


@pytest.fixture
def unfinished():
    return on_a_side_stream(ramp)


def test_failed_race_with_a_fixture(unfinished):
    unfinished.sum()


class TestCase(unittest.TestCase):
    def test_failed_before_a_skip(self):
        double(ramp(), 128)
        self.skipTest("it hides nothing")


def test_passed_graph():
    x, words, graph = ramp(4), zeros(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = double(x + 1) * 10
        hip(kernels.COUNT, words).add_(10)
    assert words[0] == 0
    for step in (1, 2):
        x.fill_(step)
        graph.replay()
        assert out.tolist() == [20 * (step + 1)] * 4 and words[0] == 11 * step


def test_failed_graph_that_is_not_replayed():
    x = ramp(4)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        out = double(x)
    out.tolist()


def test_passed_capture_refuses_to_wait():
    x = ramp()
    with pytest.raises(RuntimeError, match="capturing"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.sum().item()


def test_passed_launch_that_misses_the_capture():
    words = zeros()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        hip(kernels.COUNT, words, torch.cuda.default_stream())


def test_passed_hips_own_graph():
    words = zeros()
    assert kernels.library.count_by_a_graph(ctypes.c_void_p(words.data_ptr()), 3) == 3


def test_passed_printing(capfd):
    hip(kernels.TALK, zeros())
    kernels.print_kernel[(1,)](zeros() + 41, num_warps=1)
    printed = capfd.readouterr().out
    assert "lane 0 says 1.5\nlane 1 says 1.5\n" in printed and "value: 41" in printed


def test_failed_by_its_own_assertion():
    assert double(ramp(2))[1] == 3
