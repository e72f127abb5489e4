from .cluster import ray_cluster as ray_cluster
from .exports import open_exports as open_exports
from .scoring import ClusterScorer as ClusterScorer
