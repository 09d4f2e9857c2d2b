# MovieLens as a click task: does the user rate the film above 3? Ratings of 3 are excluded.
# --data is ratings.csv, with movies.csv in the same directory, or that directory or its zip file.
data:
  file: ratings.csv
columns:
  label: rating
  threshold: 3
  categorical: [userId, movieId]
  multi_valued: [genres]
  ids: [userId, movieId]
  time: timestamp  # Used with split.by: time.
  group: userId
  joins:
    - {file: movies.csv, key: movieId, columns: [genres]}
