"""Search spaces and trials for Ray Tune."""
