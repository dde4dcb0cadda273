//! An entry of `references`, which queries join by its name.

use std::time::Duration;

use tenon_core::{Located, Name};
use tenon_spec::{Composed, Ends, Form, Key, Value, columns};

use super::keys::{COMPARISONS, DUPLICATES, MOST_ROWS, ON_CHANGE, ON_MISS};
use super::{loading, on_miss};
use crate::lookup::on_miss::OnMiss;
use crate::lookup::settings::{Duplicates, History, MESSAGE_TIME, OnChange};
use crate::needs::Needs;
use crate::step::{Loading, Origin};

pub const NAMED_REFERENCE: &[Key] = &[
    Key::new("refresh", Form::millis_or_more(1), "From one load of a query or a file to the next.").or("5m"),
    Key::new("maxRows", Form::Count(1, MOST_ROWS), "More rows stop the run.").or_else("no limit"),
    Key::new("minRows", Form::Count(0, MOST_ROWS), "Fewer rows fail a load.").or("0"),
    Key::new("onChange", Form::Choice(&ON_CHANGE), "Whether an upsert's rows follow the reference.").or("repair"),
    Key::new("onMiss", Form::Section(ON_MISS), "Lookups, notifications and retries."),
    Key::new("compare", Form::Choice(&COMPARISONS), "Compare text keys as the database does, or exactly.")
        .or("collation"),
    Key::new("duplicates", Form::Choice(&DUPLICATES), "Which of a key's rows to use, if they disagree.")
        .or_else("last for a topic; otherwise the run stops"),
    Key::new(
        "history",
        Form::Section(HISTORY),
        "Keep each record of a topic for as long as a join by time can need it.",
    ),
];

const HISTORY: &[Key] = &[
    Key::new("time", Form::Text, "The column of a record's time.").or_else("the message's timestamp"),
    Key::new("lateness", Form::ANY_DURATION, "How far out of order records and events may come.").or("30s"),
];

#[derive(Clone)]
pub struct NamedReference {
    pub name: Name,
    pub origin: Located<Origin>,
    pub loading: Loading,
    pub on_change: OnChange,
    pub on_miss: OnMiss,
    pub is_collated: bool,
    pub duplicates: Duplicates,
    pub history: Option<History>,
}

impl NamedReference {
    pub fn read(name: &Name, value: Value<'_>, ends: Ends<'_>) -> Option<Self> {
        let mut source =
            ends.connectors.section(value, Composed::Reference, &[NAMED_REFERENCE, &[columns::KEY]].concat())?;
        let entry = source.split_off(NAMED_REFERENCE);
        let origin = loading::origin(source, ends)?;
        if matches!(*origin, Origin::Followed(..)) || origin.is_topic() {
            entry.forbid(&["refresh"], "to a followed table or a topic, which is kept up live");
        }
        let default = if origin.is_topic() { Duplicates::Last } else { Duplicates::Fail };
        let history = entry.read("history", history);
        let mut on_change = entry.read("onChange", |value| value.choice(&ON_CHANGE))?;
        if !origin.is_topic() {
            entry.forbid(&["history"], "to anything but a topic");
        } else if history.is_some() {
            entry.forbid(
                &["onChange", "onMiss", "minRows"],
                "beside `history`, under which an event waits for all its records",
            );
            on_change = OnChange::Ignore;
        }
        Some(Self {
            name: name.clone(),
            history,
            loading: loading::loading(&entry)?,
            on_change,
            on_miss: on_miss::read(&entry, name, name, Some(&origin), ends)?,
            is_collated: entry.read("compare", |value| value.choice(&COMPARISONS))?,
            duplicates: entry.read("duplicates", |value| value.choice(&DUPLICATES)).unwrap_or(default),
            origin,
        })
    }

    /// For a table of the source that has no entry.
    pub fn followed(table: Name) -> Self {
        Self {
            origin: Located { value: Origin::Followed(table.clone(), Vec::new()), span: table.span },
            name: table,
            loading: Loading { min_rows: 0, max_rows: MOST_ROWS as usize, refresh: Duration::MAX },
            on_change: OnChange::Repair,
            on_miss: OnMiss::default(),
            is_collated: true,
            duplicates: Duplicates::Fail,
            history: None,
        }
    }

    pub fn needs(&self) -> Needs {
        self.on_miss.needs().by_time(self.history.is_some())
    }
}

fn history(value: Value<'_>) -> Option<History> {
    let history = value.section(HISTORY)?;
    let of_message = || Name { value: MESSAGE_TIME.to_owned(), span: value.span() };
    Some(History {
        time: history.read("time", Value::name).unwrap_or_else(of_message),
        lateness: history.read("lateness", Value::duration)?,
    })
}
