"""Seeds, priors and labels. Tensors in and tensors out, with no config and no I/O."""

from wsod_d2.labeling.assignment import Labels, assign_labels, sample_proposals
from wsod_d2.labeling.clusters import cluster_seeds
from wsod_d2.labeling.priors import SizeWeight, context_prior
from wsod_d2.labeling.seeds import Seeds, mist_seeds, top_seeds

__all__ = [
    "Labels",
    "Seeds",
    "SizeWeight",
    "assign_labels",
    "cluster_seeds",
    "context_prior",
    "mist_seeds",
    "sample_proposals",
    "top_seeds",
]
