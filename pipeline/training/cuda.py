"""Whether this torch can compute on a GPU, and which torch to install if it cannot."""

import warnings

import torch

INDEX = "https://download.pytorch.org/whl"
# CUDA 13 needs a card of compute capability 7.5 and driver 580. This build reaches back to 5.0 and 525.
OLDER_BUILD = "cu126"


def cuda_fault(index: int = 0) -> str | None:
    """Returns why torch cannot compute on this GPU, or None if it can.

    It runs a kernel, because `is_available` is also true of a card that this build has no code for.
    """
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is built without CUDA. Run `make gpu`, or install it from PyPI."
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=torch.device("cuda", index)).add_(1).item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        if "out of memory" in cause:
            return f"other programs hold all of its memory ({cause})."
        return (
            f"torch {torch.__version__} fails on it ({cause}). A V100, a GTX 10xx or a driver below 580 "
            f"needs the build for CUDA 12: run `make gpu CUDA={OLDER_BUILD}`, or install torch from "
            f"{INDEX}/{OLDER_BUILD}."
        )
    return None
