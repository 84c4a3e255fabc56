about: Each expert alone, both ensembles and Cola (the Cola paper's Tables 2, 3 and 4)
config: cola-cpu
set: {method: cola}
variants:
  average: {method: average, finetune: false}
  vote: {method: vote, finetune: false}
  alone: {method: vote, panel: each, finetune: false}
  0-shot: {shots: 0, finetune: false}
  2-shot: {shots: 2, finetune: false}
  Cola-FT: {shots: 0, finetune: true}
