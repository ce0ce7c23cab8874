"""Which clips there are: listings, folders, manifests, and the keys that name their results."""
