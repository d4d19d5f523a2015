"""The GPU Operator itself: how it is installed, and what it reconciles."""
