"""Single operands, and the ClusterPolicy that configures them."""
