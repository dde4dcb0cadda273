use tenon_spec::{Ends, Section, Value};

use super::keys::{ON_MISS, RETRIES};
use crate::Origin;
use crate::lookup::on_miss::{Notify, OnMiss, Retry};

/// Where Enricher's responders listen.
const NOTIFICATION_TOPIC: &str = "__enricher_queryable";

pub fn read(step: &Section<'_>, table: &str, joiner: &str, origin: Option<&Origin>, ends: Ends<'_>) -> Option<OnMiss> {
    let Some(value) = step.get("onMiss") else { return Some(OnMiss { asks_reference: true, ..Default::default() }) };
    let on_miss = value.section(ON_MISS)?;
    let reference = origin.and_then(|origin| origin.external()?.topic());
    let notify = on_miss.read("notify", |notify| {
        let topic = match notify.text()?.as_str() {
            "false" => return None,
            "true" => NOTIFICATION_TOPIC.to_owned(),
            _ => ends.topic_name(notify, reference.map(|(broker, _)| broker))?.value,
        };
        if origin.is_some() && reference.is_none() && ends.lack_a_broker() {
            let brokers = ends.possible_brokers();
            return notify.refuse(
                format!("notifications need a {brokers} cluster"),
                format!("use {brokers} as the sink, the source or the reference"),
            );
        }
        let table = reference.map_or(table, |(_, topic)| topic).to_owned();
        Some(Notify { topic, joiner: joiner.to_owned(), table })
    });
    let asks_reference = on_miss.read("lookup", Value::flag)?;
    Some(OnMiss { asks_reference, notify, retry: retry(&on_miss, origin, ends) })
}

fn retry(on_miss: &Section<'_>, origin: Option<&Origin>, ends: Ends<'_>) -> Option<Retry> {
    let Some(value) = on_miss.get("retry") else {
        on_miss.forbid(&["interval", "maxWait"], "without `retry`");
        return None;
    };
    if let Some(Origin::Followed(..)) = origin {
        return value.refuse(
            "a followed table is never behind the events, so there is nothing to wait for",
            "remove `retry`; onChange: repair fills in rows whose key comes later",
        );
    }
    if value.choice(&RETRIES)? {
        on_miss.forbid(&["interval"], "to `hold`, which joins as soon as the key arrives");
        let max_wait = on_miss.require("maxWait", "`hold` stops the stream while it waits, so it needs a limit")?;
        return Some(Retry::Hold { max_wait: max_wait.duration()? });
    }
    if let (Some(source), Some(sink)) = (ends.source, ends.sink)
        && source.spec.broker().zip(sink.spec.broker()).is_none_or(|(from, to)| from.address() != to.address())
    {
        return value.refuse(
            format!("`resend` needs the source and the sink on one {} cluster", ends.possible_brokers()),
            "give both the same `uri`, or use retry: hold",
        );
    }
    let interval = on_miss.read("interval", Value::duration)?;
    Some(Retry::Resend { interval, max_wait: on_miss.read("maxWait", Value::duration) })
}
