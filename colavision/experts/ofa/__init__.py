"""OFA (Wang et al., 2022) for inference. Module names are those of the released checkpoints."""
