"""One training step, on tensors that never move, so that a GPU can replay it from a CUDA graph."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pipeline.training.optimizer import Optimizer
from pipeline.training.process_group import ProcessGroup
from pipeline.training.recipes import Recipe

Work = Callable[[], None]
Recorder = Callable[[Work], Work]
# Replays run the same kernels on the same numbers. This much of a change may be put down to their order.
REPLAY_TOLERANCE = 0.02
CHECKED_STEPS = 3


class Step:
    """Computes the gradients and then applies them, as two halves that can each be a CUDA graph.

    The workers average their gradients between the halves, so that no graph holds a collective.
    """

    def __init__(self, recipe: Recipe, optimizer: Optimizer, process_group: ProcessGroup) -> None:
        self._recipe, self._optimizer, self._process_group = recipe, optimizer, process_group
        self._parameters = [parameter for parameter in recipe.parameters() if parameter.requires_grad]
        self._sizes = [parameter.numel() for parameter in self._parameters]
        self._gradients = torch.zeros(sum(self._sizes), device=process_group.device)
        self._positions = self._gradients.new_zeros(
            recipe.batch_of_worker(process_group.size), dtype=torch.long
        )
        self._learning_rate = self._gradients.new_zeros(())
        self._halves: Sequence[Work] = self._differentiate, self._update
        self.total_loss = self._gradients.new_zeros(())

    def __call__(self, positions: Tensor, learning_rate: float, alone: bool = False) -> None:
        self._positions.copy_(positions)
        self._learning_rate.fill_(learning_rate)
        self._halves[0]()
        if not alone:
            self._process_group.all_reduce_mean(self._gradients)
        self._halves[1]()

    def record(self, recorder: Recorder, batches: Sequence[Tensor]) -> None:
        """Records both halves for replay, and leaves the state of the run as it was.

        It raises unless the replay reproduces a few plain steps.
        """
        recipe, device = self._recipe, self._process_group.device
        state = [self.total_loss, *recipe.state_dict().values(), *self._optimizer.state.values()]
        state += [value for value in vars(recipe).values() if isinstance(value, Tensor)]
        start = [tensor.clone() for tensor in state]

        def undo() -> None:
            for tensor, before in zip(state, start):
                tensor.copy_(before)

        def changes() -> list[Tensor]:
            torch.manual_seed(0)
            for number, positions in enumerate(batches[:CHECKED_STEPS], 1):
                self(positions, number * 1e-3, alone=True)
            found = [tensor.float() - before.float() for tensor, before in zip(state, start)]
            undo()
            return found

        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            expected = changes()
            self._halves = [recorder(half) for half in self._halves]
            undo()
            found = changes()
        errors = torch.stack([(a - b).norm() / (b.norm() + 1e-6) for a, b in zip(found, expected)])
        error = float(errors.max())
        if not error <= REPLAY_TOLERANCE:
            raise RuntimeError(f"a replayed step differs from a plain one by {error:.0%}")

    def _differentiate(self) -> None:
        loss = self._recipe(self._positions)
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        torch.cat([gradient.flatten() for gradient in gradients], out=self._gradients)
        self.total_loss += loss.detach()

    def _update(self) -> None:
        for parameter, gradient in zip(self._parameters, self._gradients.split(self._sizes)):
            parameter.grad = gradient.view_as(parameter)
        self._optimizer.step(self._learning_rate)


def cuda_graph(work: Work) -> Work:
    """Captures `work` in a CUDA graph, and returns the function that replays it."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        work()  # Libraries set themselves up for each stream, which they cannot do in a capture.
    # NCCL's watchdog and the clustering have threads of their own.
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        work()
    return graph.replay
