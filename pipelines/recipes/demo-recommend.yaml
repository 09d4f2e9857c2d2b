# The models that rank items, on a generated browsing log with searches and new items.
task: recommend
data:
  generated_rows: 40000
columns:
  time: time
  event: event
  query: query
  title: title
  category: category
  aspects: [brand]
models: [two-tower, ease, recently-viewed, popularity]
dims: [32]
network:
  user_encoder: gru
  history: 16
train:
  max_epochs: 4
