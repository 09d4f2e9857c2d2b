task: recommend
name: demo-recommend
experiment: ctrflow
register_as: null
data:
  path: null
  file: null
  encoding: utf-8
  generated_rows: 40000
  word_vectors: null
columns:
  user: user
  item: item
  time: time
  time_format: null
  rating: null
  event: event
  query: query
  review: null
  title: title
  category: category
  aspects:
  - brand
  separator: '|'
  items: null
  order: []
  item_order: []
sample:
  rows: null
  seed: 42
  rating_above: null
  events: []
  min_user_events: 1
split:
  by: time
  ratios:
  - 6.0
  - 2.0
  - 2.0
  seed: 42
  max_queries: 10000
preprocess:
  document_words: 512
  word_size: 64
models:
- two-tower
- ease
- recently-viewed
- popularity
dims:
- 32
seeds: 1
grid: {}
network:
  l2: auto
  max_items: null
  user_encoder: gru
  history: 16
  temperature: 0.1
  skip_minutes:
  - 0.0
  - 10.0
  dropout: 0.1
  filters: 100
  reconstruction:
  - 0.1
  - 1.0
train:
  seed: 0
  batch_size: auto
  max_epochs: 4
  checks_per_epoch: auto
  patience: 5
  min_gain: 0.0001
  learning_rate: auto
  warm_up: 0.2
  schedule: constant
  average: true
  table_l2: auto
  weight_decay: 0.0
  precision: auto
  device: auto
evaluate:
  staleness_minutes:
  - 0.0
  - 2.0
  - 5.0
  - 10.0
  - 30.0
  - 60.0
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
