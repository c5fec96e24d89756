"""All that a run needs to go on, in one file that is replaced atomically.

It is taken between clustering and training. No feature bank is needed then, and random streams are
seeded afresh from the epoch's number, so a resumed run repeats an unbroken one exactly.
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
    ahead: Future[PseudoLabels] | None = None  # on the leader, the next epoch's, if clustering overlaps

    @property
    def epoch(self) -> int:
        return len(self.history)

    def save(self, file: Location) -> None:
        assert self.pseudo is not None
        tensors = {f"weights/{name}": value for name, value in self.module.state_dict().items()}
        tensors |= {f"optimizer/{name}": value for name, value in self.optimizer.state.items()}
        tensors |= _tensors_of(self.pseudo, "")
        facts = {
            "format": FORMAT,
            "history": self.history,
            "pending": self.pending,
            "device": self.pseudo.device,
        }
        if self.ahead:
            tensors |= _tensors_of(self.ahead.result(), AHEAD)
            facts["ahead"] = self.ahead.result().health
        tensors["facts/json"] = torch.frombuffer(bytearray(json.dumps(facts).encode()), dtype=torch.uint8)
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
        facts = json.loads(groups["facts"]["json"].numpy().tobytes())
        require_format(facts["format"], FORMAT, f"The checkpoint {file}")
        self.module.load_state_dict(groups["weights"])
        for name, value in self.optimizer.state.items():
            value.copy_(groups["optimizer"][name])

        def pseudo_labels(prefix: str, health: Metrics) -> PseudoLabels:
            kinds = groups[f"{prefix}labels"], groups[f"{prefix}centroids"]
            labels, centroids = ([kind[size].numpy() for size in sorted(kind)] for kind in kinds)
            return PseudoLabels(labels, centroids, health, facts["device"])

        self.pseudo = pseudo_labels("", {})
        self.history, self.pending = facts["history"], facts["pending"]
        if "ahead" in facts:
            self.ahead = Future()
            self.ahead.set_result(pseudo_labels(AHEAD, facts["ahead"]))


def _tensors_of(pseudo: PseudoLabels, prefix: str) -> dict[str, Tensor]:
    kinds = {"labels": pseudo.labels, "centroids": pseudo.centroids}
    return {
        f"{prefix}{kind}/{size}": torch.tensor(array)
        for kind, arrays in kinds.items()
        for size, array in enumerate(arrays)
    }
