# A join of two streams: each click gets the latest impression of its ad that its user saw in the
# ten minutes before. A click waits until the impressions are 5 s past it, or have been quiet that long.
#
#   kcat -P -b 127.0.0.1:9092 -t impressions -l impressions.jsonl
#   kcat -P -b 127.0.0.1:9092 -t clicks -l clicks.jsonl
#   tenon run pipeline.yaml --once
#   kcat -C -b 127.0.0.1:9092 -t attributed-clicks -e
pipeline: clicks
source:
  kind: kafka
  uri: kafka://${KAFKA_BROKERS:-127.0.0.1:9092}
sink:
  type: kafka
  uri: kafka://${KAFKA_BROKERS:-127.0.0.1:9092}
references:
  impressions:
    uri: kafka://${KAFKA_BROKERS:-127.0.0.1:9092}
    topic: impressions
    columns: {user_id: long, ad_id: long, placement: string, shown_at: timestamptz}
    history: {time: shown_at, lateness: 5s}
tables:
  - source: clicks
    target: attributed-clicks
    columns: {id: long, user_id: long, ad_id: long, clicked_at: timestamptz}
    query: |
      SELECT c.id, c.user_id, c.ad_id, i.placement
      FROM clicks c
      LEFT JOIN LATERAL (
        SELECT placement FROM impressions
        WHERE user_id = c.user_id AND ad_id = c.ad_id
          AND shown_at BETWEEN c.clicked_at - INTERVAL '10 minutes' AND c.clicked_at
        ORDER BY shown_at DESC LIMIT 1) i ON true
