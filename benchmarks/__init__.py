"""Measures gekernel beside its peers; see docs/performance.md."""
