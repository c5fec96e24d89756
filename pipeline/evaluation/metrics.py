"""Scores of descriptors against true labels, given as whole numbers."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans

from pipeline.clustering.health import agreement

SVM_PENALTY = 0.01
SVM_ROUNDS = 150


def retrieval_map(descriptors: np.ndarray, labels: np.ndarray) -> float:
    """Each shape queries all the others; one that is alone in its class has nothing to find."""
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
    return labels[(test @ train.T / (np.linalg.norm(train, axis=1) + 1e-12)).argmax(1)]


def linear_svm_labels(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """One class against the rest, with the squared hinge. liblinear takes minutes on such dense features."""
    inputs = torch.from_numpy(train)
    signs = 2.0 * F.one_hot(torch.from_numpy(labels)) - 1
    weight = torch.zeros(signs.shape[1], inputs.shape[1], requires_grad=True)
    bias = torch.zeros(signs.shape[1], requires_grad=True)
    solver = torch.optim.LBFGS(
        [weight, bias], max_iter=SVM_ROUNDS, history_size=10, line_search_fn="strong_wolfe"
    )

    def objective() -> torch.Tensor:
        solver.zero_grad()
        violations = (1 - signs * F.linear(inputs, weight, bias)).relu()
        value = weight.square().sum() / 2 + SVM_PENALTY * violations.square().sum()
        value.backward()
        return value

    solver.step(objective)
    return F.linear(torch.from_numpy(test), weight, bias).argmax(1).numpy()


def fit_groups(descriptors: np.ndarray, count: int) -> KMeans:
    """scikit-learn's k-means, as faiss may not share a process with torch."""
    return KMeans(min(count, len(np.unique(descriptors, axis=0))), n_init=5, random_state=0).fit(descriptors)


def grouping(descriptors: np.ndarray, labels: np.ndarray) -> tuple[float, float, float]:
    """With as many groups as classes: accuracy under the best matching, NMI and AMI."""
    groups = fit_groups(descriptors, len(np.unique(labels))).labels_
    table = np.zeros((groups.max() + 1, labels.max() + 1))
    np.add.at(table, (groups, labels), 1)
    return float(table[linear_sum_assignment(-table)].sum() / len(labels)), *agreement(groups, labels)
