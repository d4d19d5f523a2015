"""A simulated KubeVirt, with or without the HyperConverged operator above it."""
