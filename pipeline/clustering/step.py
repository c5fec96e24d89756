"""The clustering step of an epoch. It keeps no state, so whatever runs it may be restarted."""

from functools import partial

from pipeline.clustering import health, kmeans, own, pic, sinkhorn
from pipeline.clustering.messages import PseudoLabels, Request
from pipeline.clustering.teaching import taught
from pipeline.clustering.whitening import whiten
from pipeline.plugins import imported

CLUSTERERS = {"kmeans": kmeans.fit, "pic": pic.fit, "sinkhorn": sinkhorn.fit}


def pseudo_labels(request: Request, device: str = "cpu") -> PseudoLabels:
    """Clusters the features at each requested size, and measures the health of the first clustering."""
    if request.step:
        return imported(request.step)(request)
    features = whiten(request.features) if request.whiten else request.features
    fit, previous = CLUSTERERS.get(request.clusterer, partial(own.fit, request.clusterer)), request.previous
    if request.teaching:  # Before its first epoch, the network knows nothing.
        features = taught(features, request.teaching, previous is not None, request.seed, device)
    # Whitening picks new axes every epoch, in which the old centroids mean nothing. Teachers change little,
    # and fresh starts keep the network from learning one arbitrary partition of their features.
    is_fresh = request.whiten or request.teaching
    all_labels, all_centroids, repaired = [], [], 0
    for size, k in enumerate(request.sizes):
        start = previous.centroids[size] if previous and not is_fresh else request.start
        labels, centroids = fit(features, k, request.seed, start, device)
        repaired += kmeans.repair_empty(features, labels, centroids)
        all_labels.append(labels)
        all_centroids.append(centroids)
    metrics = {
        "clusters": len(all_centroids[0]),
        "entropy": health.size_entropy(all_labels[0], len(all_centroids[0])),
        "repaired": repaired,
        # Whitening removes what all rows share, which can be most of them while the norms are still settling.
        "effective_rank": health.effective_rank(request.features, centred=request.whiten),
    }
    if previous:
        metrics["nmi"], metrics["ami"] = health.agreement(previous.labels[0], all_labels[0])
    return PseudoLabels(all_labels, all_centroids, metrics, device)
