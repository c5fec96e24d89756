"""Scores of descriptors against true labels, given as whole numbers."""

import numpy as np
from scipy.optimize import linear_sum_assignment, minimize
from sklearn.cluster import KMeans

from pipeline.clustering.health import agreement
from pipeline.clustering.whitening import unit_rows

SVM_PENALTY = 0.01
SVM_ROUNDS = 150


def retrieval_map(descriptors: np.ndarray, labels: np.ndarray) -> float:
    """Returns the mean average precision when each shape that has a classmate queries all the others."""
    similarity = descriptors @ descriptors.T
    np.fill_diagonal(similarity, -np.inf)
    hits = labels[np.argsort(-similarity, axis=1, kind="stable")[:, :-1]] == labels[:, None]
    hits = hits[hits.any(1)]
    precision = hits.cumsum(1) / np.arange(1, hits.shape[1] + 1)
    return float(((precision * hits).sum(1) / hits.sum(1)).mean())


def standardised(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, deviation = train.mean(0), train.std(0)
    deviation += 1e-3 * deviation.mean() + 1e-12
    return (train - mean) / deviation, (test - mean) / deviation


def nearest_neighbour_labels(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    return labels[(test @ unit_rows(train).T).argmax(1)]


def linear_svm_labels(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Classifies with a one-against-rest linear SVM and the squared hinge. liblinear would take minutes."""
    signs = 2 * np.eye(labels.max() + 1, dtype=np.float32)[labels] - 1

    def unpacked(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        table = flat.reshape(-1, signs.shape[1]).astype(np.float32)
        return table[:-1], table[-1]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weight, bias = unpacked(flat)
        violations = np.maximum(1 - signs * (train @ weight + bias), 0)
        value = np.square(weight).sum(dtype=float) / 2 + SVM_PENALTY * np.square(violations).sum(dtype=float)
        slopes = -2 * SVM_PENALTY * signs * violations
        return value, np.vstack([weight + (slopes.T @ train).T, slopes.sum(0)], dtype=float).ravel()

    start = np.zeros((train.shape[1] + 1) * signs.shape[1])
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": SVM_ROUNDS})
    weight, bias = unpacked(found.x)
    return (test @ weight + bias).argmax(1)


def fit_groups(descriptors: np.ndarray, count: int) -> KMeans:
    """Fits scikit-learn's k-means, since faiss may not share a process with torch."""
    return KMeans(min(count, len(np.unique(descriptors, axis=0))), n_init=5, random_state=0).fit(descriptors)


def kmeans_at_classes(descriptors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Groups by k-means with as many clusters as there are classes, as papers usually do."""
    return fit_groups(descriptors, len(np.unique(labels))).labels_


def grouping(groups: np.ndarray, labels: np.ndarray) -> tuple[float, float, float]:
    """Returns the accuracy under the best one-to-one matching of groups and classes, NMI and AMI."""
    table = np.zeros((groups.max() + 1, labels.max() + 1))
    np.add.at(table, (groups, labels), 1)
    return float(table[linear_sum_assignment(-table)].sum() / len(labels)), *agreement(groups, labels)
