about: The number of exemplars with their images (the MMICL paper's Table 4)
config: mmicl-cpu
set: {method: direct}
grid:
  shots: [0, 1, 2, 4]
