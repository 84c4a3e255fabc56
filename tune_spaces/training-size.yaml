about: The number of examples that Cola-FT learns from (the Cola paper's Figure 6)
config: cola-cpu
set: {method: cola, finetune: true}
grid:
  train.subset: [10, 100, 1000, 10000, null]  # null is all of them
