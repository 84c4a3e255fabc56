about: Cola-FT's hyperparameters, with early stopping
config: cola-cpu
set: {method: cola, finetune: true}
sample:
  train.learning_rate: {loguniform: [3.0e-5, 3.0e-3]}
  train.batch_size: {choice: [8, 16, 32]}
  train.epochs: {choice: [1, 2, 3]}
samples: 12
early_stopping: true
