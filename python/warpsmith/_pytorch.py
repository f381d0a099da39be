"""What the compiled module asks of PyTorch, where that depends on its version."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack

mark_written = torch.autograd.graph.increment_version
# The newer switch for TF32. Once it has been set, reading the older one raises.
_precision_of = getattr(torch._C, "_get_fp32_precision_getter", None)


def export(tensor: torch.Tensor) -> tuple[Any, int]:
    """A capsule and the current stream, where PyTorch lacks DLPack's C interface for them."""
    stream = torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else 0
    return to_dlpack(tensor), stream


def allocator(device: torch.device) -> Callable[..., torch.Tensor]:
    """`torch.empty_strided` of a shape, strides and a type.

    Compiled graphs have one that takes a third of the time, but only for the current GPU.
    """
    guards: Any = torch._C._dynamo.guards
    if device.type == "cpu":
        return guards._empty_strided_cpu
    if torch.cuda.device_count() == 1:
        return guards._empty_strided_cuda

    def empty(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        if torch._C._cuda_getDevice() == device.index:
            return guards._empty_strided_cuda(shape, strides, dtype)
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)

    return empty


def _precision(kind: str, switches: Any) -> Callable[[], str | None]:
    if _precision_of is None:
        return lambda: "tf32" if switches.allow_tf32 else None
    return partial(_precision_of, "cuda", kind)


# What give that of f32 matmuls, and that of convolutions.
precisions = (
    _precision("matmul", torch.backends.cuda.matmul),
    _precision("conv", torch.backends.cudnn),
)


def forbid_capture(name: str) -> None:
    if torch.cuda.is_current_stream_capturing():
        raise RuntimeError(
            f"{name} is not PyTorch's, so its graph cannot wait for it; "
            "convert it with torch.from_dlpack before the capture"
        )
