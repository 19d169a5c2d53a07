"""Running a network on the fastest arithmetic that the machine has."""

from contextlib import AbstractContextManager

import torch


def device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def prepare(network: torch.nn.Module) -> None:
    """Move a float32 network to the device, to be run within `arithmetic()`."""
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
