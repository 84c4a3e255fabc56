about: Changes to the prompt that Cola-FT learns from (the Cola paper's Figure 3)
config: cola-cpu
set: {method: cola, finetune: true}
variants:
  full: {}  # row 8
  one-expert: {panel: each}  # rows 1 and 2
  no-captions: {template.captions: false}  # row 3
  no-answers: {template.answers: false}  # row 4
  perturbed-caption-labels: {template.perturb: captions}  # row 5
  perturbed-answer-labels: {template.perturb: answers}  # row 6
  swapped-answer-labels: {swap: answers}  # row 7, which shares row 8's coordinator
