about: Changes to the prompt, with no training (the Cola paper's appendix A.9, and Figure 3 for Cola-Zero)
config: cola-cpu
set: {method: cola}
variants:
  full: {}
  one-expert: {panel: each}
  no-captions: {template.captions: false}
  no-answers: {template.answers: false}
  swapped-caption-labels: {swap: captions}
  swapped-answer-labels: {swap: answers}
  no-caption-labels: {template.caption_labels: false}
  no-answer-labels: {template.answer_labels: false}
  no-labels: {template.caption_labels: false, template.answer_labels: false}
  no-description: {template.describe_experts: false}
