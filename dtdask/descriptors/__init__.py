"""Descriptors: kernels mapped over lazy video and corpora. Nothing here knows of classifiers."""
