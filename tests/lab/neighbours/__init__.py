"""Other controllers that share a cluster with the GPU Operator."""
