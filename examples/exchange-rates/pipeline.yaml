# An as-of join: each order gets the rate that held on its day. No rate is quoted at a weekend.
#
#   tenon run pipeline.yaml
pipeline: exchange-rates
source: {kind: file}
sink: {type: file}
references:
  rates:
    uri: rates.csv
    columns: {currency: string, day: date, rate: "decimal(12,6)"}
tables:
  - source: orders.csv
    target: "-"
    columns: {id: long, placed_on: date, currency: string, total: "decimal(12,2)"}
    query: |
      SELECT o.id, o.placed_on, o.currency, o.total, round(o.total * r.rate, 2) AS total_eur
      FROM orders o
      LEFT JOIN LATERAL (
        SELECT rate FROM rates
        WHERE currency = o.currency AND day <= o.placed_on
        ORDER BY day DESC LIMIT 1) r ON true
