"""A recorder of steps that works without a GPU."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# They hand a value to the host or take one from it, which a CUDA graph cannot.
NEED_THE_HOST = {
    "_local_scalar_dense",
    "nonzero",
    "bincount",
    "lift_fresh",
    "masked_select",
    "_unique2",
    "equal",
}


class Tape(TorchDispatchMode):
    """What a CUDA graph does, on the CPU: the same operations on the same memory, and no Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        assert operation.overloadpacket.__name__ not in NEED_THE_HOST
        result = operation(*arguments, **options or {})
        if not operation.is_view:
            self.calls.append((operation, arguments, options or {}, tree_leaves(result)))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, arguments, options, rooms in self.calls:
            for room, result in zip(rooms, tree_leaves(operation(*arguments, **options))):
                if room is not None:
                    room.data.copy_(result)


def taped(work):
    with Tape() as tape:
        work()
    return tape.replay
