"""A checkpoint holds all that a run needs to resume, in one file that is replaced atomically.

It is taken between clustering and training, when no feature bank is needed.
Random streams are seeded from the epoch's number, so a resumed run repeats an unbroken one exactly.
"""

import json
from collections import defaultdict
from concurrent.futures import Future
from dataclasses import dataclass, field

import safetensors.torch
import torch
from torch import Tensor, nn

from pipeline.clustering.messages import PseudoLabels
from pipeline.errors import UserError, require_format
from pipeline.storage import Location
from pipeline.training.optimizer import Optimizer

FORMAT = 1
AHEAD = "ahead/"
Metrics = dict[str, float]


@dataclass
class State:
    module: nn.Module
    optimizer: Optimizer
    history: list[Metrics] = field(default_factory=list)  # of the finished epochs
    pseudo: PseudoLabels | None = None  # the newest that training has taken up
    pending: Metrics | None = None  # of the epoch whose pseudo-labels are not yet trained on
    ahead: Future[PseudoLabels] | None = None  # the next epoch's, if the main process clusters meanwhile

    @property
    def epoch(self) -> int:
        return len(self.history)

    def save(self, file: Location) -> None:
        assert self.pseudo is not None
        tensors = {f"weights/{name}": value for name, value in self.module.state_dict().items()}
        tensors |= {f"optimizer/{name}": value for name, value in self.optimizer.state.items()}
        tensors |= _tensors_of(self.pseudo, "")
        metadata = {
            "format": FORMAT,
            "history": self.history,
            "pending": self.pending,
            "device": self.pseudo.device,
        }
        if self.ahead:
            tensors |= _tensors_of(self.ahead.result(), AHEAD)
            metadata["ahead"] = self.ahead.result().health
        tensors["facts/json"] = torch.frombuffer(bytearray(json.dumps(metadata).encode()), dtype=torch.uint8)
        try:
            file.write_bytes(safetensors.torch.save(tensors))
        except OSError as error:
            raise UserError(
                f"Cannot write the checkpoint {file}: {error}. The one before it stands, "
                "and the same command resumes from there."
            ) from None

    def restore(self, file: Location) -> None:
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            for key, value in safetensors.torch.load(file.read_bytes()).items():
                group, _, name = key.rpartition("/")
                groups[group][name] = value
        except safetensors.SafetensorError as error:
            raise UserError(f"{file} is damaged ({error}). Delete it to train from the start.") from None
        metadata = json.loads(groups["facts"]["json"].numpy().tobytes())
        require_format(metadata["format"], FORMAT, f"The checkpoint {file}")
        self.module.load_state_dict(groups["weights"])
        for name, value in self.optimizer.state.items():
            value.copy_(groups["optimizer"][name])

        def pseudo_labels(prefix: str, health: Metrics) -> PseudoLabels:
            kinds = groups[f"{prefix}labels"], groups[f"{prefix}centroids"]
            labels, centroids = ([kind[size].numpy() for size in sorted(kind)] for kind in kinds)
            return PseudoLabels(labels, centroids, health, metadata["device"])

        self.pseudo = pseudo_labels("", {})
        self.history, self.pending = metadata["history"], metadata["pending"]
        if "ahead" in metadata:
            self.ahead = Future()
            self.ahead.set_result(pseudo_labels(AHEAD, metadata["ahead"]))


def _tensors_of(pseudo: PseudoLabels, prefix: str) -> dict[str, Tensor]:
    kinds = {"labels": pseudo.labels, "centroids": pseudo.centroids}
    return {
        f"{prefix}{kind}/{size}": torch.tensor(array)
        for kind, arrays in kinds.items()
        for size, array in enumerate(arrays)
    }
