"""The front door: data in, model out."""
