about: The number of copies of one expert, with sampled decoding (the Cola paper's Figure 4)
config: cola-cpu
set: {method: cola}
variants:
  2-shot: {shots: 2, finetune: false}
  Cola-FT: {shots: 0, finetune: true}
grid:
  copies: [1, 2, 3, 5, 7]
