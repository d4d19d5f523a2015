"""Evidence bundles: collecting, masking, saving and opening them."""
