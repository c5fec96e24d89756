"""The customary score of graph descriptors: an SVM under 10-fold cross-validation."""

import numpy as np

FOLDS, INNER_FOLDS = 10, 3
PENALTIES = (1, 10, 100)
# One graph of a small set is half a percent, so the folds are drawn again until this many are classified.
CLASSIFIED = 1000
MOST_REPEATS = 5


def cross_validated(descriptors: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Cross-validates an SVM with a Gaussian kernel, choosing its penalty within each training part."""
    from sklearn.model_selection import (
        GridSearchCV,
        RepeatedStratifiedKFold,
        StratifiedKFold,
        cross_val_score,
    )
    from sklearn.svm import SVC

    kept = np.bincount(labels)[labels] >= FOLDS  # A class must reach every fold.
    descriptors, labels = descriptors[kept].astype(np.float64), labels[kept]
    if len(np.unique(labels)) < 2:
        return {}
    kernel = np.exp((2 * descriptors @ descriptors.T - 2) / (descriptors.var(0).sum() + 1e-6))
    kernel += 1e-4 * np.eye(len(kernel))  # Copies with different labels can make libsvm loop for ever.
    inner = StratifiedKFold(INNER_FOLDS, shuffle=True, random_state=0)
    machine = GridSearchCV(SVC(kernel="precomputed", max_iter=1_000_000), {"C": PENALTIES}, cv=inner)
    repeats = int(np.clip(CLASSIFIED // len(labels), 1, MOST_REPEATS))
    folds = RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=repeats, random_state=0)
    return {"svm_folds": float(cross_val_score(machine, kernel, labels, cv=folds).mean())}
