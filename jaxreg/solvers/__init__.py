"""Minimisers of any cost, sharing one loop and one `Solution`."""
