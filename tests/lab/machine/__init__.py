"""One simulated machine: its GPUs, its kubelet and its containers."""
