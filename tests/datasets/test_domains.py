import numpy as np
import pytest

from pipeline.config import MethodSettings
from pipeline.datasets.generated import FAMILIES, make_part, randomly_posed
from pipeline.tasks.planning import suited_domain
from tests.creatures import creature
from tests.files import off


@pytest.mark.parametrize("encoder", ["monet", "diffusion"])
def test_machined_parts_are_clouds_and_bodies_are_surfaces(build, encoder):
    rng, settings = np.random.default_rng(0), MethodSettings(encoder=encoder)
    sets = {
        "parts": [randomly_posed(make_part(family, rng), rng) for family in list(FAMILIES)[:4]],
        "bodies": [creature(seed)[0] for seed in range(4)],
    }
    files = {f"{name}/{n}.off": off(s.vertices, s.faces) for name in sets for n, s in enumerate(sets[name])}
    parts, bodies = (build(files, f"source/{name}", name, samples=256)[1] for name in sets)

    assert suited_domain(settings, parts, np.arange(4)) == "cloud"
    assert suited_domain(settings, bodies, np.arange(4)) == "surface"
