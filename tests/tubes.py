"""Closed, limb-like meshes that can be bent and re-meshed."""

import numpy as np
import trimesh

from pipeline.config import Settings
from pipeline.geometry.modality import modality_of
from pipeline.geometry.types import Geometry

# Radii at even steps along a tube of length 10.
PROFILES = [(0.3, 0.3, 0.3), (0.9, 0.9, 0.9), (0.2, 0.3, 1.0), (0.8, 0.2, 0.8), (0.2, 1.0, 0.2)]


def tube(profile, bend=0.0, rings=30, sections=14):
    """`bend` is the angle from one end to the other. The section is oval, so that the frame is stable."""
    along = np.linspace(0, 10, rings)
    radii = np.interp(along, np.linspace(0, 10, len(profile)), profile)
    mesh = trimesh.creation.revolve(np.c_[[0, *radii, 0], [-0.2, *along, 10.2]], sections=sections)
    x, y, z = (np.array(mesh.vertices) * [0.7, 1, 1]).T
    if bend:
        x, z = (10 / bend + x) * np.cos(z * bend / 10), (10 / bend + x) * np.sin(z * bend / 10)
    return Geometry(np.c_[x, y, z], np.array(mesh.faces))


def solved(geometry, *operators):
    modality = modality_of(geometry)
    return modality.model_input(geometry, modality.sample(geometry, Settings()), Settings(), operators)
