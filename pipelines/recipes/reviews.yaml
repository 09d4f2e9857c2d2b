# Amazon's reviews (McAuley lab, 2014) as JSON Lines or CSV, split 8:1:1 as in the NAECF paper.
task: recommend
columns:
  user: reviewerID
  item: asin
  rating: overall
  review: reviewText
split:
  ratios: [8, 1, 1]
models: [naecf, deepconn, mf]
