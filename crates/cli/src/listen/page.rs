//! The status page. Its files never change; its script asks for the figures, and sets every name as text.

use std::time::Instant;

use serde_json::{Value, json};
use tenon_engine::{Load, Pause, Status, TargetStatus, Trouble};

use super::Site;

pub const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";

/// With its content type.
pub fn file(path: &str) -> Option<(&'static str, &'static str)> {
    match path {
        "/" => Some(("text/html; charset=utf-8", include_str!("page.html"))),
        "/page.css" => Some(("text/css; charset=utf-8", include_str!("page.css"))),
        "/charts.js" => Some(("text/javascript; charset=utf-8", include_str!("charts.js"))),
        "/page.js" => Some(("text/javascript; charset=utf-8", include_str!("page.js"))),
        _ => None,
    }
}

pub fn data(site: &Site, status: &Status) -> Value {
    let references = status.references.iter().map(|reference| {
        json!({
            "rows": reference.rows,
            "bytes": reference.bytes,
            "age": reference.updated.map(|at| at.elapsed().as_secs_f64()),
            "isLive": reference.refresh.is_none(),
            "failedRefreshes": reference.failed_refreshes,
            "load": reference.load.map(load),
        })
    });
    json!({
        "pipeline": site.pipeline,
        "version": env!("CARGO_PKG_VERSION"),
        "uptime": site.started.elapsed().as_secs_f64(),
        "phase": status.phase.name(),
        "source": site.ends[0],
        "sink": site.ends[1],
        "commitInterval": site.commit_interval.as_secs_f64(),
        "retries": status.retries,
        "partitions": status.partitions,
        "retainedLog": status.retained_log_bytes,
        "targets": Vec::from_iter(status.targets.iter().map(|own| target(site, own))),
        "references": Vec::from_iter(references),
    })
}

fn target(site: &Site, target: &TargetStatus) -> Value {
    let steps = target.steps.iter().map(|step| {
        let tally = target.joined.tally(step.operator);
        json!({
            "name": step.name,
            "joinType": step.join_type,
            "reference": step.reference,
            "hits": tally.hits,
            "misses": tally.misses,
            "left": tally.left_out(),
            "waiting": step.waiting,
        })
    });
    json!({
        "name": target.name,
        "source": target.source,
        "read": target.joined.read,
        "committed": target.committed.written(),
        "uncommitted": target.uncommitted,
        "lag": target.lag().as_secs_f64(),
        "commitAge": target.last_commit.map(|at| at.elapsed().as_secs_f64()),
        "copy": target.copy.map(load),
        "pause": target.pause.as_ref().map(|own| pause(site, own)),
        "isGone": target.is_gone,
        "steps": Vec::from_iter(steps),
        "others": Vec::from_iter(target.others.iter().map(|(what, count)| what.describe(*count))),
    })
}

/// An error that came once rows were read may quote one, and so stays in the log.
fn pause(site: &Site, Pause { trouble, error, since, next_try, holds_log, .. }: &Pause) -> Value {
    let reason = match trouble {
        Trouble::Setup => &site.monitor.message_of(error),
        Trouble::Source => "its changes cannot be read on; the log says why",
        Trouble::Join => "a join has failed; the log says why",
        Trouble::BadRecord => "it has a bad record, which the log names",
        Trouble::Target => "its target cannot be written; the log says why",
    };
    json!({
        "reason": reason,
        "fix": error.help().unwrap_or("remove the cause, or run `tenon resync SPEC TARGET`"),
        "holdsLog": holds_log,
        "age": since.elapsed().as_secs_f64(),
        "nextTry": next_try.saturating_duration_since(Instant::now()).as_secs_f64(),
    })
}

fn load(Load { rows, total }: Load) -> Value {
    json!({"rows": rows, "total": total})
}
