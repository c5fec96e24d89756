"""The time to fit a full atlas, and to place a shape in it, on generated rows.

usage: python -m benchmarks.atlas
"""

import time

import torch
import torch.nn.functional as F

from pipeline.backends.ray.worker import keep_freed_memory
from pipeline.config import MethodSettings
from pipeline.models.atlas import Atlas
from pipeline.models.grids import POSES
from pipeline.models.readout import WIDTH
from pipeline.models.settings import Resolved
from pipeline.tasks.planning import LANDMARKS

PLACED = 1000


def main():
    keep_freed_memory()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    descriptors, grids = (
        F.normalize(torch.rand(LANDMARKS, width), dim=1)
        for width in (WIDTH, 3 * MethodSettings().grid_cells ** 3)
    )
    for pose in POSES:
        atlas, started = Atlas(Resolved.of(MethodSettings(atlas=LANDMARKS, pose=pose))), time.process_time()
        atlas.fit(descriptors, grids)
        fitted = time.process_time()
        atlas(descriptors[:PLACED], grids[:PLACED])
        each = 1e3 * (time.process_time() - fitted) / PLACED
        print(f"pose={pose}: {fitted - started:.0f} s to fit, {each:.1f} ms a shape, on one core")


if __name__ == "__main__":
    main()
