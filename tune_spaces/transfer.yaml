about: Cola-FT trained on each task and scored on all of them (the Cola paper's Table 5)
config: cola-cpu
set: {method: cola}
variants:
  2-shot: {shots: 2, finetune: false}
  Cola-FT: {shots: 0, finetune: each}
