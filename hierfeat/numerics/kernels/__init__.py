"""Kernels, kernel ridge regression, and the theory of its test error."""
