# JSON events to standard output: test devices are left out, and the rest get their site and its region.
# The second and third steps are chained: the third looks up a column that the second adds.
pipeline: readings
source: {kind: file}
sink: {type: file}
tables:
  - source: readings.jsonl
    target: "-"
    enrich:
      - table: test_devices
        source: {uri: test-devices.csv}
        on: {/device/serial: serial}
        joinType: left anti
      - table: device
        source: {uri: devices.csv}
        on: {/device/serial: serial}
        ignoreCase: true
        select: [site]
        joinType: left
      - table: site
        source: {uri: sites.csv}
        on: {device.site: code}
        select: [region]
        joinType: left
