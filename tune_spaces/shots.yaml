about: The number of exemplars (the Cola paper's Figure 6 and Table 8)
config: cola-cpu
set: {method: cola}
grid:
  shots: [0, 1, 2, 3, 4]
