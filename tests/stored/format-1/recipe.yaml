name: stored
experiment: ctrflow
register_as: null
data:
  path: rows.csv
  file: null
  encoding: utf-8
  generated_rows: null
columns:
  label: clicked
  positive: null
  threshold: null
  numeric:
  - unit price
  - <script>
  categorical:
  - customer
  - country
  - sku
  - member
  - tier
  multi_valued:
  - tags
  separator: '|'
  weight: null
  time: null
  time_format: null
  group: null
  ids:
  - order
  ignored: []
  order: []
  joins:
  - file: people.csv
    key: customer
    columns:
    - tier
sample:
  rows: null
  seed: 42
split:
  by: label
  ratios:
  - 6.0
  - 2.0
  - 2.0
  seed: 42
preprocess:
  min_count: auto
  knots: 8
models:
- xdeepfm
- dcnv2
- dcn-mix
- autoint
- lr
- gbdt
dims:
- 2
seeds: 1
grid: {}
network:
  numeric: knots
  initial_bias: click-rate
  first_order_scale: 2.0
  hidden:
  - 4
  layer_norm: false
  dropout: 0.2
  cin:
  - 2
  - 2
  - 2
  cin_normalised: false
  cross_layers: 2
  cross_structure: parallel
  cross_rank: 2
  field_dims: same
  experts: 2
  expert_rank: 2
  gate: softmax
  attention_layers: 1
  attention_heads: 2
  attention_size: 2
  attention_gain: 25.0
  attention_residual: true
  attention_dropout: 0.0
  attention_form: paper
train:
  seed: 0
  batch_size: auto
  max_epochs: auto
  checks_per_epoch: auto
  patience: 5
  min_gain: 0.0001
  learning_rate: 0.004
  warm_up: 0.2
  schedule: constant
  average: true
  table_l2: auto
  weight_decay: 0.0
  precision: auto
  device: auto
  keep_negatives: 1.0
  baseline_rows: 2000000
explain:
  rows: auto
evaluate:
  calibrate: true
cluster:
  registry: null
  image_tag: null
  image_pull_secrets: []
  tracking_uri: null
  mlflow_secret: null
  storage_secret: null
  volume: null
  gpu:
    type: nvidia.com/gpu
    count: 0
    node_selector: {}
  resources: {}
  shared_memory: null
  parallelism: 4
  retries: 0
