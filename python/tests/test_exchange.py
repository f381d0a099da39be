"""DLPack, and who keeps memory alive."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from peer import TYPES, draw
from torch.multiprocessing.reductions import StorageWeakRef

import warpsmith as ws


class Stranger:
    """An unknown library's tensor."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldStranger(Stranger):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@pytest.mark.parametrize("kind", [Stranger, OldStranger])
def test_any_librarys_tensor_is_read_and_written(kind, device):
    x, out = torch.arange(4.0, device=device), torch.zeros(4, device=device)
    result = ws.neg(kind(x))
    assert isinstance(result, ws.Tensor) and result.tolist() == [0, -1, -2, -3]
    ws.add(kind(x), 1, out=kind(out))
    assert out.tolist() == [1, 2, 3, 4]


def test_pytorch_wins_among_mixed_arguments():
    assert ws.add(np.ones(2, np.float32), torch.ones(2)).tolist() == [2, 2]
    assert type(ws.add(ws.zeros(2), torch.ones(2))) is torch.Tensor


@pytest.mark.parametrize("dtype", TYPES)
def test_a_round_trip_copies_nothing(dtype, device):
    view = draw(4, 6, dtype=dtype, device=device)[1:, ::2].T
    back = torch.from_dlpack(ws.from_dlpack(view))
    assert (back.data_ptr(), back.stride(), back.dtype) == (view.data_ptr(), view.stride(), dtype)
    assert torch.equal(back, view)


def test_the_owner_lives_exactly_as_long_as_its_last_view():
    array = np.arange(6, dtype=np.float32)
    owner = weakref.ref(array)
    ws.exp(array)
    view = np.from_dlpack(ws.from_numpy(array)[2:])
    unused_capsule = ws.from_numpy(array).__dlpack__()
    del array, unused_capsule
    gc.collect()
    assert owner() is not None and view.tolist() == [2, 3, 4, 5]
    del view
    assert owner() is None


def test_the_consumers_options():
    tensor = ws.zeros(3)
    assert not np.shares_memory(np.from_dlpack(tensor, copy=True), tensor.numpy())
    assert np.shares_memory(np.from_dlpack(tensor, copy=False), tensor.numpy())
    with pytest.raises(ValueError, match="stream must be None"):
        tensor.__dlpack__(stream=5)
    with pytest.raises(BufferError, match="takes a copy"):
        tensor.__dlpack__(dl_device=(2, 0), copy=False)


def test_read_only_needs_dlpack_1():
    tensor = ws.from_numpy(np.broadcast_to(np.float32(1), 3))
    assert not np.from_dlpack(tensor).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()


def test_pytorch_without_dlpacks_c_interface(monkeypatch, device):
    monkeypatch.delattr(torch.Tensor, "__dlpack_c_exchange_api__", raising=False)
    x = torch.arange(6.0, device=device)[1::2]
    # A thread looks for it only once.
    with ThreadPoolExecutor(1) as fresh:
        assert fresh.submit(ws.mul, x, x, out=x).result().tolist() == [1, 9, 25]


def test_views_of_one_address_are_told_apart(device):
    x = torch.zeros(4, 4, device=device)
    views = [x, x.T, x[:2], x[:, :2], x.view(16), x.view(torch.int32), x.view(torch.float16)]
    for _ in range(2):
        x.copy_(torch.randint(1, 100, (4, 4)))
        for view in views:
            assert torch.equal(ws.neg(view), -view)


def test_an_input_is_not_kept_alive(device):
    x = torch.ones(3, device=device)
    storage = StorageWeakRef(x.untyped_storage())
    assert ws.neg(x).tolist() == [-1] * 3
    del x
    assert storage.expired()
