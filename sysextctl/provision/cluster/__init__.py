"""Cluster templates that carry the node model: Cluster API, ClusterClass and Gardener."""
