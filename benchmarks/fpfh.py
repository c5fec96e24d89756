"""The baseline for partial search: FPFH with RANSAC against every shape, then ICP, all by Open3D."""

import time
from functools import cache

import numpy as np
import open3d as o3d
from open3d.pipelines import registration

from benchmarks import pieces
from pipeline.geometry.registration.piece import diameter_of, sample_mesh

VOXELS = 20  # Along the query, to within an octave, so that queries can share the shapes' features.
MOST_POINTS, ITERATIONS, REFINED = 2000, 20_000, 10


class Baseline:
    def __init__(self, collection):
        o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
        o3d.utility.random.seed(0)
        meshes = (pieces.in_mm(collection, row) for row in range(len(collection)))
        self.samples = [sample_mesh(mesh.vertices, mesh.faces, 8192) for mesh in meshes]
        self.diameters = np.array([diameter_of(samples.points) for samples in self.samples])
        self.preparing_seconds = 0.0  # Spent on the shapes' features, which an index would hold.
        self.features = cache(self._features)

    def search(self, query, count):
        """Returns the best rows, each with the share of the query that it covers."""
        if query.is_cloud:
            points, normals = query.vertices, None
        else:
            points, normals, _ = sample_mesh(query.vertices, query.faces, 8192)
        diameter = diameter_of(points)
        voxel = 2 ** np.floor(np.log2(diameter / VOXELS))
        own, own_features = _described(points, normals, voxel)
        found = []
        for row in np.flatnonzero(self.diameters > 0.85 * diameter).tolist():
            other, features = self.features(row, voxel)
            checks = [
                registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
                registration.CorrespondenceCheckerBasedOnDistance(1.5 * voxel),
            ]
            result = registration.registration_ransac_based_on_feature_matching(
                *(own, other, own_features, features, True, 1.5 * voxel),
                checkers=checks,
                criteria=registration.RANSACConvergenceCriteria(ITERATIONS, 0.999),
            )
            found.append((-result.fitness, result.inlier_rmse, row, result.transformation))
        found.sort(key=lambda one: one[:3])
        refined = []
        for *_, row, pose in found[: max(REFINED, count)]:
            dense = _cloud(*self.samples[row][:2])
            for reach in (1.5 * voxel, 0.5 * voxel):
                method = registration.TransformationEstimationPointToPlane()
                pose = (
                    result := registration.registration_icp(own, dense, reach, pose, method)
                ).transformation
            refined.append((-round(result.fitness, 2), result.inlier_rmse, row))
        return [(row, -fitness) for fitness, _, row in sorted(refined)[:count]]

    def _features(self, row, voxel):
        start = time.process_time()
        points, normals, area = self.samples[row]
        described = _described(points, normals, max(voxel, (area / MOST_POINTS) ** 0.5))
        self.preparing_seconds += time.process_time() - start
        return described


def _cloud(points, normals):
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points))
    if normals is not None:
        cloud.normals = o3d.utility.Vector3dVector(normals)
    return cloud


def _described(points, normals, voxel):
    cloud = _cloud(points, normals)
    if normals is None:
        cloud.estimate_normals(o3d.geometry.KDTreeSearchParamHybrid(2 * voxel, 30))
        # A one-sided scan is seen along its normals' main direction, from the side to which it bulges.
        estimated = np.asarray(cloud.normals)
        cloud.orient_normals_to_align_with_direction(np.linalg.eigh(estimated.T @ estimated)[1][:, -1])
        estimated = np.asarray(cloud.normals)
        estimated *= np.sign(np.vdot(estimated, points - points.mean(axis=0))) or 1
    cloud = cloud.voxel_down_sample(voxel).normalize_normals()
    return cloud, registration.compute_fpfh_feature(
        cloud, o3d.geometry.KDTreeSearchParamHybrid(5 * voxel, 100)
    )
