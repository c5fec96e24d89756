"""Which shortcuts a run takes on a GPU. What depends on the card must first match plain torch on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from pipeline.errors import ShortcutFailed
from pipeline.models.encoders.pointnet import PointNet
from pipeline.models.precision import has_bf16
from pipeline.training.recipes import Prototypes, Recipe
from pipeline.training.step import Recorder, Step, cuda_graph

# Shapes trained on, times points in a view. A shorter run is over in the time that compiling takes.
LONG_RUN = 200_000_000
# With fewer, pseudo-labels that are one epoch old would be old for a large part of the run.
FEWEST_EPOCHS_TO_LAG = 60


@dataclass
class Acceleration:
    recorder: Recorder | None = None  # of the step
    kernels: bool = False
    overlap: bool = False  # An epoch trains on the last one's clusters, while its own are being found.
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, recipe: Recipe, device: torch.device, accelerate: str) -> Acceleration:
        """Follows from the plan and the card, never from a timing, so that runs repeat."""
        if device.type != "cuda" or accelerate == "never":
            return cls()
        plan, encoder, always = recipe.plan, recipe.network.encoder, accelerate == "always"
        is_long = always or plan.epochs * plan.steps * plan.batch * plan.view_points >= LONG_RUN
        # A CUDA graph has fixed sizes and cannot wait for the host. Other clusterers find any number of
        # clusters, and other encoders and a user's own code are not known never to wait.
        is_static = (
            type(encoder) is PointNet and encoder.by_maximum and plan.clusterer in ("kmeans", "sinkhorn")
        )
        is_static &= not (plan.loss or plan.augmentation)
        may_lag = isinstance(recipe, Prototypes) and (always or plan.epochs >= FEWEST_EPOCHS_TO_LAG)
        return cls(
            cuda_graph if is_static and recipe.shapes.tensors[0].device == recipe.device else None,
            kernels=is_long and type(encoder) is PointNet and encoder.fits_kernels and has_bf16(device),
            overlap=is_long and may_lag,
        )

    @property
    def in_effect(self) -> dict[str, bool]:
        return {"cuda_graph": self.recorder is not None, "kernels": self.kernels, "overlap": self.overlap}

    def prove_kernels(self, recipe: Recipe) -> None:
        if not (self.kernels and isinstance(encoder := recipe.network.encoder, PointNet)):
            return
        try:
            encoder.use_kernels(torch.bfloat16)
        except torch.AcceleratorError as error:
            raise _failed("The Triton kernels crashed", error) from error
        except Exception as error:  # No Triton, no C compiler, too little shared memory, a wrong result.
            self.kernels = False
            self.warnings.append(f"Trained without the Triton kernels, so more slowly: {_gist(error)}")

    def record(self, step: Step, batches: Sequence[Tensor]) -> None:
        try:
            if self.recorder:
                step.record(self.recorder, batches)
        except RuntimeError as error:
            raise _failed("The step cannot be replayed from a CUDA graph", error) from error


def _failed(what: str, error: Exception) -> ShortcutFailed:
    return ShortcutFailed(f"{what} on this GPU ({_gist(error)}).")


def _gist(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
