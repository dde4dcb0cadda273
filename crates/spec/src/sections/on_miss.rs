use std::time::Duration;

use super::{Ends, kafka};
use crate::reader::{Section, Value};
use crate::{Notify, OnMiss, ReferenceSpec, Retry};

/// Where Enricher's responders listen.
const NOTIFICATION_TOPIC: &str = "__enricher_queryable";
const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);

pub fn read(step: &Section<'_>, table: &str, reference: Option<&ReferenceSpec>, ends: Ends<'_>) -> Option<OnMiss> {
    let joiner = step.get("name").and_then(Value::text).unwrap_or_else(|| table.to_owned());
    let Some(value) = step.get("onMiss") else { return Some(OnMiss::default()) };
    let on_miss = value.section(&["notify", "retry", "interval", "maxWait"])?;
    let notify = on_miss.get("notify").and_then(|notify| {
        let topic = match notify.text()?.as_str() {
            "false" => return None,
            "true" => NOTIFICATION_TOPIC.to_owned(),
            _ => kafka::topic(notify)?.value,
        };
        let table = match reference? {
            ReferenceSpec::Topic { topic, .. } => topic.value.clone(),
            _ if ends.lacks_kafka() => {
                return notify.refuse(
                    "notifications need a Kafka cluster",
                    "use Kafka as the sink, the source or the reference",
                );
            }
            _ => table.to_owned(),
        };
        Some(Notify { topic, joiner, table })
    });
    Some(OnMiss { notify, retry: retry(&on_miss, reference, ends) })
}

fn retry(on_miss: &Section<'_>, reference: Option<&ReferenceSpec>, ends: Ends<'_>) -> Option<Retry> {
    let Some(value) = on_miss.get("retry") else {
        on_miss.forbid(&["interval", "maxWait"], "without `retry`");
        return None;
    };
    if let Some(ReferenceSpec::Followed(_)) = reference {
        return value.refuse(
            "a followed table is never behind the events, so there is nothing to wait for",
            "remove `retry`; onChange: repair fills in rows whose key comes later",
        );
    }
    let max_wait = |value: Value<'_>| value.duration(Duration::ZERO);
    if value.choice(&[("resend", false), ("hold", true)])? {
        on_miss.forbid(&["interval"], "to `hold`, which joins as soon as the key arrives");
        return Some(Retry::Hold {
            max_wait: max_wait(
                on_miss.require("maxWait", "`hold` stops the stream while it waits, so it needs a limit")?,
            )?,
        });
    }
    if ends.source.zip(ends.sink).is_some_and(|(source, sink)| !source.shares_cluster_with(sink)) {
        return value.refuse(
            "`resend` needs the source and the sink on one Kafka cluster",
            "give both the same `uri`, or use retry: hold",
        );
    }
    let interval = on_miss.get("interval").and_then(|interval| interval.duration(Duration::from_millis(10)));
    Some(Retry::Resend {
        interval: interval.unwrap_or(DEFAULT_INTERVAL),
        max_wait: on_miss.get("maxWait").and_then(max_wait),
    })
}
