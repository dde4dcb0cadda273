# Masks personal data before it leaves the pipeline. Set MASKING_SALT to a secret of your own.
#
#   tenon run pipeline.yaml
pipeline: masking
source: {kind: file}
sink: {type: file}
tables:
  - source: members.csv
    target: "-"
    columns: {id: long, email: string, phone: string, born_on: date}
    query: |
      SELECT id,
             left(encode(sha256(convert_to('${MASKING_SALT:-change-me}' || lower(email), 'UTF8')), 'hex'), 16) AS who,
             split_part(email, '@', 2) AS domain,
             '***' || right(phone, 3) AS phone,
             extract(year FROM born_on)::int AS born_in
      FROM members
