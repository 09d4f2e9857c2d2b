# UCI's Online Retail as CSV: predict each order from the customer's earlier ones. Returns are excluded.
task: recommend
data:
  file: "*retail*"
columns:
  user: CustomerID
  item: StockCode
  time: InvoiceDate
  rating: Quantity
  title: Description
sample:
  rating_above: 0
split:
  by: time
models: [two-tower, ease, recently-viewed, popularity]
network:
  history: 200
  skip_minutes: [0, 1440]
evaluate:
  staleness_minutes: [0, 60, 1440, 10080, 43200]  # Orders are days apart.
