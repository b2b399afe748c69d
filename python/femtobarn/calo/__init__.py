"""Topological clustering of calorimeter cells: growing, splitting, kinematics and moments."""

from femtobarn.calo.clustering import PendingClusters, cluster, moments, split
from femtobarn.calo.clusters import MOMENTS, STANDARD_MOMENTS, Clusters, Status
from femtobarn.calo.file_clustering import cluster_files
from femtobarn.calo.geometry import Geometry, atlas_geometry, regular_geometry
from femtobarn.calo.hit_files import cluster_hit_files
from femtobarn.calo.hits import cluster_hits
from femtobarn.calo.keywords import Keywords, Options
from femtobarn.calo.layers import ATLAS_LAYERS, Kind, Layer

__all__ = [
    "ATLAS_LAYERS",
    "MOMENTS",
    "STANDARD_MOMENTS",
    "Clusters",
    "Geometry",
    "Keywords",
    "Kind",
    "Layer",
    "Options",
    "PendingClusters",
    "Status",
    "atlas_geometry",
    "cluster",
    "cluster_files",
    "cluster_hit_files",
    "cluster_hits",
    "moments",
    "regular_geometry",
    "split",
]
