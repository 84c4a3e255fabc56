about: The number of exemplars, for each size of coordinator (the Cola paper's Figures 5 and 6)
config: cola-cpu
set: {method: cola}
grid:
  coordinator.model: [google/flan-t5-small, google/flan-t5-base, google/flan-t5-large]
  shots: [0, 1, 2, 4]
