import numpy as np
import pytest

from pipeline.geometry import raster


@pytest.mark.parametrize("pixels_at_once", [raster.PIXELS_AT_ONCE, 500])
def test_the_buffer_matches_a_test_of_every_pixel_against_every_triangle(monkeypatch, pixels_at_once):
    monkeypatch.setattr(raster, "PIXELS_AT_ONCE", pixels_at_once)
    rng, side = np.random.default_rng(0), 48
    corners = rng.uniform(8, 40, (60, 1, 3)) + rng.uniform(-8, 8, (60, 3, 3)) * rng.uniform(0, 1, (60, 1, 1))
    corners = corners.astype(np.float32)
    centres = np.stack(
        [*np.meshgrid(np.arange(side) + 0.5, np.arange(side) + 0.5), np.ones((side, side))], -1
    )
    weights = centres @ np.linalg.inv(np.dstack([corners[:, :, :2], np.ones((60, 3))]))[:, None]
    depths = np.where((weights >= 0).all(-1), (weights * corners[:, None, None, :, 2]).sum(-1), 0)

    kept = raster.covering_faces(corners.reshape(-1, 3).T, np.arange(180).reshape(-1, 3))[:, 0] // 3
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    depth, shade = raster.unpack(
        raster.draw_triangles(corners[kept], normals[kept], kept.astype(np.int32) + 1, side)
    )
    assert len(kept) < 60
    assert depth == pytest.approx(depths.max(0), abs=0.01)
    assert (shade == np.where(depths.any(0), depths.argmax(0) + 1, 0)).all()
