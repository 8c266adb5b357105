"""The batched solver behind `solve` and the front door."""
