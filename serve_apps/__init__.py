"""The Ray Serve applications."""
