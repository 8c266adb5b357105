"""Choosing λ: the grid, folds, metrics and held-out scores."""
