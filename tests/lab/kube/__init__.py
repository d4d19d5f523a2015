"""A small asynchronous Kubernetes client, shared by every simulated actor."""
