"""The epoch loop of deep clustering: describe the shapes, cluster them, and train on the pseudo-labels."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pipeline.clustering.messages import ClusterStep, PseudoLabels, Request, Teaching
from pipeline.storage import Location
from pipeline.training.acceleration import Acceleration
from pipeline.training.checkpoint import Metrics, State
from pipeline.training.diagnosis import diverged
from pipeline.training.optimizer import Optimizer
from pipeline.training.process_group import ProcessGroup
from pipeline.training.recipes import Recipe
from pipeline.training.sampling import uniform_over_labels
from pipeline.training.step import Step

STEPS_BETWEEN_CHECKS = 25
# Early on, features move so fast that the last epoch's centroids no longer fit them.
UNLAGGED_SHARE = 0.2
DESCRIBING, TRAINING = range(2)


@dataclass
class Trainer:
    recipe: Recipe
    process_group: ProcessGroup
    cluster: ClusterStep
    checkpoint: Location | None = None
    checkpoint_seconds: float = 0
    watch: Callable[[State, int], None] = lambda state, steps_done: None
    acceleration: Acceleration = field(default_factory=Acceleration)
    teaching: Teaching | None = None

    def train(self) -> State:
        """Trains to the plan's last epoch, resuming from the checkpoint if there is one."""
        recipe, process_group, plan = self.recipe, self.process_group, self.recipe.plan
        state = self._start()
        while state.epoch < plan.epochs:
            if state.pending is None:
                self._seed(state.epoch, DESCRIBING)
                started = time.perf_counter()
                features = process_group.gather(recipe.describe(), plan.shapes)
                described = time.perf_counter()
                state.pseudo = process_group.broadcast_result(partial(self._cluster, features, state))
                del features  # Half a gigabyte, at a million shapes.
                state.pending = state.pseudo.health | {
                    "seconds_describe": described - started,
                    "seconds_cluster": time.perf_counter() - described,
                }
                self._save(state)
            state.history.append(self._train_epoch(state))
            state.pending = None
            self.watch(state, state.epoch * plan.steps)
        self._save(state, final=True)
        return state

    def _cluster(self, features: np.ndarray, state: State) -> PseudoLabels:
        """Returns this epoch's pseudo-labels. With overlap, they come from the previous epoch's features."""
        if not np.isfinite(features).all():
            raise diverged(self.recipe.plan)
        recipe, earlier = self.recipe, state.ahead.result() if state.ahead else None
        seed, previous = recipe.plan.seed + state.epoch, earlier or state.pseudo
        request = Request(
            features,
            recipe.plan.cluster_counts,
            seed,
            recipe.whiten,
            previous,
            clusterer=recipe.plan.clusterer,
            step=recipe.step,
            teaching=self.teaching,
        )
        if not self.acceleration.overlap or state.epoch < recipe.plan.epochs * UNLAGGED_SHARE:
            state.ahead = None
            return self.cluster(request)
        # The features are copied, because training goes on writing to its bank.
        state.ahead = self._background.submit(self.cluster, replace(request, features=features.copy()))
        return earlier or state.ahead.result()

    def _train_epoch(self, state: State) -> Metrics:
        assert state.pseudo is not None and state.pending is not None
        recipe, process_group, plan, optimizer = (
            self.recipe,
            self.process_group,
            self.recipe.plan,
            state.optimizer,
        )
        started, random = time.perf_counter(), self._seed(state.epoch, TRAINING)
        mine, batch = process_group.share(plan.shapes), recipe.batch_of_worker(process_group.size)
        recipe.adopt(state.pseudo, torch.from_numpy(mine), optimizer)
        drawn = uniform_over_labels(
            state.pseudo.labels[0], mine, plan.steps * batch, recipe.most_repeats, random
        )
        batches, total = (
            torch.from_numpy(drawn).to(process_group.device).split(batch),
            self._step.total_loss.zero_(),
        )
        if state.epoch == self._first_epoch:
            self.acceleration.record(self._step, batches)
        for step, positions in enumerate(batches, state.epoch * plan.steps):
            self._step(positions, plan.learning_rate_at(step))
            if step % STEPS_BETWEEN_CHECKS == 0:
                if total.is_cpu:  # A GPU is not waited for before the epoch's end.
                    self._finite(total)
                self.watch(state, step + 1)
        process_group.average_buffers(recipe)
        metrics = {
            "epoch": state.epoch + 1,
            "loss": self._finite(process_group.all_reduce_mean(total)) / plan.steps,
        }
        metrics |= state.pending | {"seconds_train": time.perf_counter() - started}
        seconds = sum(value for name, value in metrics.items() if name.startswith("seconds_"))
        return metrics | {"shapes_per_second": len(drawn) * process_group.size / seconds}

    def _start(self) -> State:
        state = State(
            self.recipe.train(),
            Optimizer(self.recipe, self.recipe.network.encoder, self.recipe.plan.weight_decay),
        )
        if self.checkpoint and self.checkpoint.exists():
            state.restore(self.checkpoint)
        self.process_group.broadcast_parameters(self.recipe)
        self.acceleration.prove_kernels(self.recipe)
        self._step, self._background = (
            Step(self.recipe, state.optimizer, self.process_group),
            ThreadPoolExecutor(1),
        )
        self._saved_at, self._first_epoch = -math.inf, state.epoch
        return state

    def _save(self, state: State, final: bool = False) -> None:
        due = final or time.monotonic() - self._saved_at >= self.checkpoint_seconds
        if self.checkpoint and self.process_group.is_main_process and due:
            state.save(self.checkpoint)
            self._saved_at = time.monotonic()

    def _seed(self, epoch: int, phase: int) -> np.random.Generator:
        random = np.random.default_rng([self.recipe.plan.seed, epoch, phase, self.process_group.rank])
        torch.manual_seed(int(random.integers(2**63)))
        return random

    def _finite(self, loss: Tensor) -> float:
        if not math.isfinite(value := float(loss)):
            raise diverged(self.recipe.plan)
        return value
