"""The objective: families, the penalty, costs and predictions."""
