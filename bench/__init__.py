"""Benchmarks of jaxreg beside its peers. Start with `python -m bench --help`."""
