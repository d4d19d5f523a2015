"""The real part of the lab: etcd and the Kubernetes servers."""
