"""What torch does on any GPU. All of it passes with plain pytest on a real one too."""

import copy
import io
import json
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from triton_kernels import double, ramp


def saved(value):
    torch.save(value, file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def test_serialization_keeps_the_device():
    layer = torch.nn.Linear(4, 4).cuda()
    state = torch.load(saved(copy.deepcopy(layer).state_dict()))
    assert torch.equal(double(state["weight"]), 2 * layer.weight)
    assert double(torch.load(saved(torch.ones(2)), map_location="cuda")).tolist() == [2, 2]
    assert torch.load(saved(ramp(2)), map_location="cpu").numpy().tolist() == [0, 1]


def test_dlpack_shares_memory():
    x = ramp(4)
    for twin in (torch.from_dlpack(x), torch.from_dlpack(torch.utils.dlpack.to_dlpack(x))):
        assert twin.is_cuda and twin.data_ptr() == x.data_ptr()
    assert x.__cuda_array_interface__["data"][0] == x.data_ptr()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: ramp(4) + torch.ones(4),
        lambda: torch.cat([ramp(4), torch.ones(4)]),
        lambda: torch.nn.Linear(4, 4)(ramp(4)),
        lambda: torch.ones(4)[ramp(2).long()],
        lambda: torch.add(ramp(4), 1, out=torch.empty(4)),
        lambda: ramp(4).numpy(),
        lambda: torch.ones(1, device=f"cuda:{torch.cuda.device_count()}"),
        lambda: torch.randn(4, device="cuda", generator=torch.Generator()),
        lambda: ramp(4).bfloat16()[None] @ ramp(4)[:, None],
    ],
)
def test_mistakes_are_refused(mistake):
    with pytest.raises((RuntimeError, TypeError)):
        mistake()


def test_some_mixtures_are_allowed():
    assert (ramp(3) * torch.tensor(2.0)).tolist() == [0, 2, 4]
    assert ramp(9)[torch.tensor([1, 5])].tolist() == ramp(9)[[1, 5]].tolist() == [1, 5]


def test_too_much_memory():
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(2**42, device="cuda")


def test_defaults_and_formats():
    with torch.device("cuda"):
        assert torch.nn.Linear(2, 2).weight.is_cuda and torch.tensor([1, 2]).sum() == 3
    x = torch.randn(2, 3, 4, 5).cuda(memory_format=torch.channels_last)
    assert (x + 1).is_contiguous(memory_format=torch.channels_last)
    assert torch.accelerator.current_accelerator().type == "cuda"
    assert torch.zeros(2, device="cuda").copy_(1.5).tolist() == [1.5, 1.5]
    getattr(torch.accelerator, "empty_host_cache", torch.accelerator.empty_cache)()


def test_growing_keeps_the_values():
    x, out = ramp(4), torch.empty(0, device="cuda")
    assert x.resize_(1000)[:4].tolist() == [0, 1, 2, 3]
    assert torch.add(ramp(3), 1, out=out).tolist() == [1, 2, 3]
    with warnings.catch_warnings(action="ignore"):
        assert torch.add(ramp(500), 1, out=out)[499] == 500
    out.untyped_storage().resize_(4000)
    assert double(out)[499] == 1000
    out.untyped_storage().resize_(0)


def test_generators():
    def draw(generator=None):
        return torch.randn(8, device="cuda", generator=generator).tolist()

    torch.manual_seed(1)
    first, state, second = draw(), torch.cuda.get_rng_state(), draw()
    torch.cuda.set_rng_state(state)
    torch.randn(8)  # the CPU's generator is another
    assert first != second == draw() and first == draw(torch.Generator("cuda").manual_seed(1))


def test_autocast():
    x = torch.ones(4, 4, device="cuda")
    with torch.autocast("cuda"):
        assert (x @ x).dtype == torch.float16 and (x @ x).softmax(0).dtype == torch.float32
        assert (x.cpu() @ x.cpu()).dtype == torch.float32


def test_training():
    torch.manual_seed(0)
    layers = torch.nn.Conv1d(2, 4, 3), torch.nn.BatchNorm1d(4), torch.nn.LayerNorm(6)
    model, x = torch.nn.Sequential(*layers, torch.nn.Linear(6, 1)), torch.randn(5, 2, 8)
    twin = copy.deepcopy(model).cuda()
    for each, data in ((model, x), (twin, x.cuda())):
        checkpoint(each, data, use_reentrant=False).square().sum().backward()
        torch.optim.SGD(each.parameters(), 0.01, momentum=0.9).step()
    assert_close(twin.cpu().state_dict(), model.state_dict(), atol=1e-2, rtol=0)


def test_attention():
    q = torch.randn(1, 2, 8, 16)
    expected = functional.scaled_dot_product_attention(q, q, q, is_causal=True)
    found = functional.scaled_dot_product_attention(*[q.cuda()] * 3, is_causal=True)
    assert_close(found.cpu(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: x.log_softmax(-1),
        lambda x: x.softmax(0),
        lambda x: x.sum(0),
        lambda x: x + 0.1234,
        lambda x: functional.layer_norm(x, x.shape[1:]),
        lambda x: functional.avg_pool1d(x, 64),
    ],
)
def test_half_types_are_rounded_once(operation):
    torch.manual_seed(0)
    x = torch.randn(64, 4096, device="cuda", dtype=torch.bfloat16)
    assert (operation(x) != operation(x.float()).bfloat16()).float().mean() < 0.002


def test_memory_statistics():
    torch.cuda.reset_peak_memory_stats()
    before, x = torch.cuda.memory_allocated(), torch.empty(1000, device="cuda")
    assert torch.cuda.memory_allocated() - before == 4096 <= torch.cuda.memory_reserved()
    del x
    assert torch.cuda.memory_allocated() == before == torch.cuda.max_memory_allocated() - 4096
    assert torch.accelerator.memory_allocated() == before
    assert 0 < torch.cuda.mem_get_info()[0] <= torch.cuda.get_device_properties(0).total_memory


def test_the_profiler(tmp_path):
    x = double(ramp())
    with torch.profiler.profile() as profile:
        double(double(x) + 1)
    counts = {event.key: event.count for event in profile.key_averages()}
    assert counts["double_kernel"] == 2 and counts["aten::add"] == 1
    assert "double_kernel" in profile.key_averages().table(sort_by="cuda_time_total")
    profile.export_chrome_trace(str(file := tmp_path / "trace.json"))
    assert sum(e.get("cat") == "kernel" for e in json.loads(file.read_text())["traceEvents"]) == 3


def test_events():
    timed, untimed = ([torch.cuda.Event(flag) for _ in "ab"] for flag in (True, False))
    for event in timed + untimed:
        event.record()
    torch.cuda.synchronize()
    assert timed[0].elapsed_time(timed[1]) >= 0 and timed[0].query()
    with pytest.raises((RuntimeError, ValueError), match="enable_timing"):
        untimed[0].elapsed_time(untimed[1])


def test_both_kinds_of_stream_are_one():
    side = torch.Stream("cuda")
    with side:
        assert torch.cuda.current_stream().stream_id == side.stream_id
        out = double(ramp(2))
    torch.accelerator.current_stream().wait_stream(side)
    assert out.tolist() == [0, 2] and torch.cuda.current_stream() == torch.cuda.default_stream()


def test_backward_follows_the_streams_of_forward():
    x, side = ramp(4, requires_grad=True), torch.cuda.Stream()
    y = x * 2
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        z = y.square()
    y.record_stream(side)
    torch.cuda.current_stream().wait_stream(side)
    z.sum().backward()
    assert x.grad.tolist() == [0, 8, 16, 24]
    torch.cuda.synchronize()


def test_double_buffered_uploads():
    """The two halves share a page."""
    staging, events, sums = torch.zeros(2, 100).pin_memory(), [None, None], []
    for step in range(6):
        if event := events[step % 2]:
            event.synchronize()
        staging[step % 2] = step
        sums.append(double(staging[step % 2].to("cuda", non_blocking=True)).sum())
        events[step % 2] = torch.cuda.current_stream().record_event()
    assert [each.item() for each in sums] == [200 * step for step in range(6)]


def test_downloads_that_are_waited_for(tmp_path):
    host = double(ramp()).to("cpu", non_blocking=True)
    torch.cuda.current_stream().synchronize()
    host.numpy().tofile(tmp_path / "values")
    assert host.is_pinned() and host[99] == 198 and double(host)[99] == 396


def test_two_streams_on_interleaved_bytes():
    x, rows = torch.zeros(8, 8, device="cuda"), torch.arange(8, device="cuda")
    cache, sides = torch.zeros(8, 4, device="cuda"), [torch.cuda.Stream() for _ in "ab"]
    torch.cuda.synchronize()
    for first, side in enumerate(sides):
        with torch.cuda.stream(side):
            x[:, first::2] += 1
            cache[rows[first::2]] = cache.index_select(0, rows[first::2]) + 1
    torch.cuda.synchronize()
    assert x.sum() == 64 and cache.sum() == 32


def test_threads():
    xs = [ramp() + start for start in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, pool.map(double, xs), (2 * x for x in xs)))


def test_graphs_replay_with_new_values():
    host, graph = torch.zeros(4).pin_memory(), torch.cuda.CUDAGraph()
    double(ramp(4))
    side = torch.cuda.Stream()
    with torch.cuda.graph(graph):
        x = host.to("cuda", non_blocking=True)
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            branch = double(x + 1)
        noise = torch.rand(4, device="cuda")
        torch.cuda.current_stream().wait_stream(side)
        out = branch + x
    seen = set()
    for step in (1, 2):
        host.fill_(step)
        graph.replay()
        assert out.tolist() == [3 * step + 2] * 4
        seen.add(noise[0].item())
    assert len(seen) == 2


def test_graphed_callables():
    layer = torch.nn.Linear(4, 4).cuda()
    plain, x = copy.deepcopy(layer), torch.randn(2, 4, device="cuda", requires_grad=True)
    graphed = torch.cuda.make_graphed_callables(layer, (torch.randn_like(x).requires_grad_(),))
    for each in (graphed, plain):
        each(x).square().sum().backward()
    assert_close(layer.weight.grad, plain.weight.grad)


def test_spare_elements_may_be_copied():
    padded = double(ramp(), out=torch.empty(128, device="cuda"))
    host = padded.clone().cpu()
    assert_close(host.double()[:100], 2 * torch.arange(100.0).double())
    assert (padded == 2 * ramp(128))[:100].all() and host.cuda()[99] == 198
    host[100:] = 1
    assert host.sum() == 9928 and torch.empty(4, device="cuda").to("meta").is_meta


def test_compiling():
    def function(x):
        return torch.softmax(double(x * 2), -1) + 1

    x = torch.randn(8, 100, device="cuda")
    with torch.profiler.profile() as profile:
        assert_close(torch.compile(function, fullgraph=True)(x), function(x))
    assert any(event.key.startswith("triton_") for event in profile.key_averages())


def test_custom_operators():
    @torch.library.custom_op("suite::double", mutates_args=(), device_types="cuda")
    def operator(x: torch.Tensor) -> torch.Tensor:
        return double(x)

    operator.register_fake(torch.empty_like)
    torch.library.opcheck(operator, (ramp(),), test_utils=("test_schema", "test_faketensor"))
    with pytest.raises(NotImplementedError):
        operator(torch.ones(1))


def test_a_capture_refuses_to_wait():
    """Last, because a real GPU does not recover from all that a failed capture leaves."""
    x, default = ramp(), torch.cuda.current_stream()
    with pytest.raises(RuntimeError, match="captur"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        x[x > 0]
    torch.cuda.set_stream(default)
