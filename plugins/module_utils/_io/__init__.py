"""Talking to the cluster. Knows nothing of what a label means."""
