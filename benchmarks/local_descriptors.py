"""What a run's learned local descriptors add to the proposals of partial search.

usage: python -m benchmarks.local_descriptors RUN [--queries 100]

It counts how often the whole is among the first 12 proposals, which are always registered. The learned
descriptors are quantised by k-means and compared as TF-IDF bags. They ignore size, so they get the limits and
preferences of size that the hand-made ones have. Rankings that use them are given at their best weight.
Shared triangles are left out, since they would decide the cut pieces for both.
"""

import argparse

import faiss
import numpy as np

import pipeline
from benchmarks import pieces
from pipeline.geometry.registration.piece import Piece
from pipeline.geometry.sampling import sample
from pipeline.retrieval.partial import proposing
from pipeline.retrieval.partial.regions import WHOLE
from pipeline.retrieval.partial.search import FEWEST

WORDS, WEIGHTS = 1024, (0.1, 0.3, 1, 3, 10)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--queries", type=int, default=100)
    options = parser.parse_args()
    collection = pipeline.open_run(options.run)
    model, index = collection.run.model, collection.partial.index()
    wholes = np.flatnonzero(index.bodies == WHOLE)
    rows = [index.rows_of(region, collection.geometry_store.present)[0] for region in wholes]
    local = [model.local(collection.geometry_store.shape(row))[1] for row in rows]
    kmeans = faiss.Kmeans(local[0].shape[1], WORDS, niter=10, max_points_per_centroid=48)
    kmeans.train(np.concatenate([descriptors[:128] for descriptors in local]))

    def counts(descriptors):
        return np.bincount(kmeans.assign(descriptors)[1], minlength=WORDS)

    stored = np.array([counts(descriptors) for descriptors in local])
    rarity = np.log(len(stored) / (1 + np.count_nonzero(stored, axis=0))).clip(0.1)

    def bags(counted):
        weighted = np.sqrt(counted) * rarity
        return weighted / np.linalg.norm(weighted, axis=-1, keepdims=True)

    stored = bags(stored)
    for kind in ("half", "quarter", "scan"):
        hits = []
        for row, query in pieces.queries(collection, kind, options.queries):
            piece, settings = Piece(query), collection.run.preprocessing
            learned = -stored @ bags(counts(model.local(model.shape_of(query, sample(query, settings)))[1]))
            shortfalls = index.bags.shortfalls(piece.samples, 0)[:, wholes]
            hand_made = (proposing.NOISY if piece.is_scan else proposing.EXACT) @ shortfalls
            by_size = proposing.size_costs(index, piece)[0][wholes]
            costs = [hand_made, *(w * learned for w in WEIGHTS), *(hand_made + w * learned for w in WEIGHTS)]
            costs = np.array([0 * learned, *costs]) + by_size
            is_own = index.contents[wholes] == index.content_of_row[row]
            hits.append((costs <= costs[:, is_own]).sum(axis=1) <= FEWEST)
        size, hand_made, *others = np.sum(hits, axis=0)
        alone, both = np.reshape(others, (2, -1)).max(axis=1)
        print(
            f"{kind}, of {len(hits)}: size alone {size}, hand-made {hand_made}, learned {alone}, both {both}"
        )


if __name__ == "__main__":
    main()
