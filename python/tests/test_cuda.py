"""Streams and graphs."""

import pytest
import torch
from peer import assert_close, draw

import warpsmith as ws

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def late(value):
    """A tensor that gets its value long after this returns."""
    x = torch.zeros(1024, device="cuda")
    torch.cuda._sleep(100_000_000)
    return x.fill_(value)


@pytest.fixture(params=["default", "side"], autouse=True)
def stream(request):
    with torch.cuda.stream(torch.cuda.Stream() if request.param == "side" else None):
        # A kernel's first launch may wait for the GPU, which would hide a missing order.
        ws.neg(late(0))
        yield


def test_a_call_follows_queued_work_and_precedes_later_work():
    x = late(2)
    y = ws.neg(x)
    x.zero_()
    assert (y * 2).tolist() == [-4] * 1024


def test_our_tensor_waits_for_pytorch_and_pytorch_for_it():
    ours = -ws.from_dlpack(late(2))
    assert torch.from_dlpack(ours).tolist() == [-2] * 1024


def test_a_graph_replays_the_calls():
    x, weight = draw(8, 64, device="cuda"), draw(32, 64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = ws.softmax(ws.add(ws.linear(x, weight), 1), -1)
    for _ in range(2):
        x.normal_(std=0.1)
        graph.replay()
        assert_close(y, (x @ weight.T + 1).softmax(-1))


def test_results_are_in_pytorchs_memory():
    x = torch.ones(1 << 20, device="cuda")
    before = torch.cuda.memory_allocated()
    y = ws.exp(x)
    assert torch.cuda.memory_allocated() == before + y.nbytes
    del y
    assert torch.cuda.memory_allocated() == before


def test_devices_do_not_mix():
    x = torch.ones(3, device="cuda")
    assert ws.add(x, torch.tensor(2.0)).tolist() == [3, 3, 3]
    with pytest.raises(ValueError, match="other is on cpu"):
        ws.add(x, x.cpu())


@pytest.mark.parametrize(("size", "is_rounded"), [(64, False), (512, True)])
def test_large_products_follow_the_switch_for_tf32(monkeypatch, size, is_rounded):
    x, identity = torch.full((size, size), 1 + 2**-16).cuda(), torch.eye(size).cuda()
    assert ws.matmul(x, identity).equal(x)
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    assert ws.matmul(x, identity).equal(torch.ones_like(x) if is_rounded else x)
