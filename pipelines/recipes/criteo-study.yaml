# The protocol of the Criteo study (github.com/jayarnim/M1-PJT_DL): 7 models at 5 embedding sizes.
sample:
  rows: 1000000
  seed: 42
split:
  ratios: [6, 2, 2]
  seed: 42
preprocess:
  min_count: 1
models: [fm, dnn, deepfm, cin, xfm, xdnn, xdeepfm]
dims: [8, 16, 32, 64, 128]
network:
  numeric: linear
  initial_bias: zero
  first_order_scale: 1
  hidden: halving
  layer_norm: true
  dropout: 0.2
  cin: [100, 100, 100]
  cin_normalised: true
train:
  batch_size: 1024
  max_epochs: 100
  checks_per_epoch: 1
  patience: 5
  min_gain: 1.0e-4
  learning_rate: 1.0e-4
  warm_up: 0
  average: false
  table_l2: 0
  weight_decay: 1.0e-4
evaluate:
  calibrate: false
