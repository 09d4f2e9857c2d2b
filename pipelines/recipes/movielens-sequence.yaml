# SASRec's protocol on MovieLens-1M: predict each user's last film, among all that they have not rated.
# --data is ratings.dat, with movies.dat in the same directory, or that directory or its zip file.
task: recommend
data:
  encoding: latin-1
columns:
  user: userId
  item: movieId
  time: timestamp
  order: [userId, movieId, rating, timestamp]
  items: movies.dat
  item_order: [movieId, title, genres]
  title: title
  aspects: [genres]
split:
  by: last
models: [two-tower, ease, popularity]
network:
  history: 100
train:
  max_epochs: 10
  checks_per_epoch: 1
