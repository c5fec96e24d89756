"""Uses bf16 on the devices where it is quicker than float32."""

import torch


def has_bf16(device: torch.device) -> bool:
    """Tells whether the device has bf16 in hardware. Emulated bf16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device))
