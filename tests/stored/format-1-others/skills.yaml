task: skills
name: skills
experiment: ctrflow
register_as: null
data:
  path: null
  file: null
  encoding: utf-8
  generated_rows: 3000
  skills: skills.csv
  members: members.csv
  labels: labels.csv
  applicants: applicants.csv
columns:
  posting: posting
  title: title
  text: text
  segments: []
  industry: null
  separator: '|'
sample:
  rows: null
  seed: 42
  labels: auto
  min_applicants: 3
  shared_by:
  - 0.2
  - 0.5
split:
  by: group
  ratios:
  - 6.0
  - 2.0
  - 2.0
  seed: 42
preprocess:
  min_count: auto
  knots: 8
  text_model: null
models:
- gbdt
- gbdt-no-salience
- gbdt-no-supply
- gbdt-no-demand
- gbdt-no-market
- gbdt-mentions
- lr
dims:
- 16
seeds: 1
grid: {}
network: {}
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
