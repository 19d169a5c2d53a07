"""Running a network on the fastest arithmetic that the machine has."""

import os
from contextlib import AbstractContextManager

import torch


def device() -> str:
    """Where PyTorch runs: on a GPU if it finds one."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def prepare(network: torch.nn.Module) -> None:
    """Move a float32 network to the device, to be run within `arithmetic()`."""
    # PyTorch keeps 1,024 kernels, each for one length of input. That costs up to 0.8 GB and saves no time.
    for cache in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "32")
    network.eval().to(device())
    if _has_bfloat16():
        # Autocast alone would round the weights anew at every call.
        for module in network.modules():
            if isinstance(module, torch.nn.Linear):
                module.to(torch.bfloat16)


def arithmetic() -> AbstractContextManager[object]:
    """Matrix products in bfloat16 on a CPU with instructions for it; sums between layers stay float32."""
    return torch.autocast("cpu", torch.bfloat16, enabled=_has_bfloat16())


def _has_bfloat16() -> bool:
    return device() == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
