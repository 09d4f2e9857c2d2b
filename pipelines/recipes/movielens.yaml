# The EASE paper's protocol on MovieLens.
# --data is ratings.csv, ratings.dat or u.data, or the directory or zip file that contains it.
task: recommend
columns:
  user: userId
  item: movieId
  rating: rating
  time: timestamp
  order: [userId, movieId, rating, timestamp]
sample:
  rating_above: 3.5
  min_user_events: 5
split:
  by: user
  ratios: [8, 1, 1]
models: [ease, ease-non-negative, popularity]
