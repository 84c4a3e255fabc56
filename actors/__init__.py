"""The library as Ray workers."""
