# Four networks, both baselines and their blend, on generated Criteo rows with planted interactions.
data:
  generated_rows: 80000
models: [gbdt, dcnv2, deepfm, dnn, fm, lr, ensemble]  # The slowest start first.
dims: [8]
train:
  max_epochs: 9  # Keeps the demo short. By default, training runs until validation stalls.
