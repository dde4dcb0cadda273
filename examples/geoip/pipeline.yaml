# A network join: each request gets the country and the city of its address.
#
#   tenon run pipeline.yaml
#
# cities.mmdb is made up, and has only networks that are reserved for documentation.
# GEOIP_DATABASE can name a real one, such as GeoLite2-City.mmdb.
pipeline: geoip
source: {kind: file}
sink: {type: file}
references:
  cities:
    uri: ${GEOIP_DATABASE:-cities.mmdb}
    refresh: 1h
tables:
  - source: requests.jsonl
    target: "-"
    columns: {path: string, ip: string}
    query: |
      SELECT r.path, r.ip, c.country_iso_code AS country, c.city_names_en AS city
      FROM requests r
      LEFT JOIN cities c ON r.ip <<= c.network
