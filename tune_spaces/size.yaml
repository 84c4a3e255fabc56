about: The coordinator's size (the Cola paper's Figure 5 and Table 7)
config: cola-cpu
set: {method: cola}
variants:
  0-shot: {shots: 0, finetune: false}
  2-shot: {shots: 2, finetune: false}
  Cola-FT: {shots: 0, finetune: true}
grid:
  coordinator.model: [google/flan-t5-small, google/flan-t5-base, google/flan-t5-large]
