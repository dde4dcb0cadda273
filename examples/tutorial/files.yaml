pipeline: first-join
source: {kind: file}
sink: {type: file}
references:
  customers: {uri: customers.csv}
tables:
  - source: orders.csv              # the stream
    target: "-"                     # standard output
    query: {file: sales.sql}
