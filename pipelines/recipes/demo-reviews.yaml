# The models that predict ratings, on generated reviews.
task: recommend
data:
  generated_rows: 10000
columns:
  rating: rating
  review: review
preprocess:
  document_words: 64
  word_size: 16
models: [naecf, deepconn, mf]
dims: [16]
network:
  filters: 32
