# A range join: each payment gets the issuer whose range holds the first digits of its card.
#
#   tenon run pipeline.yaml
pipeline: card-ranges
source: {kind: file}
sink: {type: file}
references:
  bins:
    uri: bins.csv
    columns: {low: long, high: long, issuer: string}
tables:
  - source: payments.csv
    target: "-"
    columns: {id: long, card: long}
    query: |
      SELECT p.id, p.card, b.issuer
      FROM payments p
      LEFT JOIN bins b ON p.card BETWEEN b.low AND b.high
