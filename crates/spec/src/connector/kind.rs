//! What a connector declares.

use std::sync::Arc;

use super::{ReferenceSpec, SinkSpec, SourceSpec};
use crate::{Form, Key, Section};

pub struct Connector {
    pub sources: &'static [SourceKind],
    pub references: &'static [ReferenceKind],
    pub sinks: &'static [SinkKind],
}

pub struct About {
    /// Its `kind` or its `type` in a spec.
    pub name: &'static str,
    /// The system, as a sentence would name it.
    pub title: &'static str,
    /// Ends the sentence "this key does not apply to".
    pub called: &'static str,
    /// How its URIs start. The longest match chooses a reference, or a sink that has no `type`, so `""` marks the default.
    pub uris: &'static [&'static str],
    pub keys: &'static [&'static [Key]],
}

/// Reaches out to nothing. It returns `None` only once it has reported why.
type Read<T> = fn(&Section<'_>) -> Option<Arc<T>>;

pub struct SourceKind {
    pub about: About,
    pub can: SourceCapabilities,
    pub read: Read<dyn SourceSpec>,
}

pub struct ReferenceKind {
    pub about: About,
    pub read: Read<dyn ReferenceSpec>,
}

pub struct SinkKind {
    pub about: About,
    /// The default of `commitInterval`.
    pub commit_interval: &'static str,
    /// The keys that it adds to each entry of `tables`.
    pub table_keys: &'static [Key],
    pub can: SinkCapabilities,
    pub read: Read<dyn SinkSpec>,
}

impl SinkKind {
    pub fn keys(&self) -> Vec<Key> {
        let interval = Key::new("commitInterval", Form::millis_or_more(100), "The time between a target's commits.");
        [self.about.keys.concat(), vec![interval.or(self.commit_interval)]].concat()
    }
}

#[derive(Clone, Copy)]
pub struct SourceCapabilities {
    /// Its tables have lasting names and columns of their own, and it reports changes of those.
    pub describe_tables: bool,
    /// It sends other tables' changes in step with a table's.
    pub follow: bool,
    /// It has `Source::rereader`.
    pub reread: bool,
    /// It gives each event a time.
    pub tell_time: bool,
    /// It has `Source::group`, when it may be shared.
    pub be_divided: bool,
    /// It has a `Broker`, and gives each event a message key.
    pub carry_messages: bool,
}

impl SourceCapabilities {
    pub const NONE: Self = Self {
        describe_tables: false,
        follow: false,
        reread: false,
        tell_time: false,
        be_divided: false,
        carry_messages: false,
    };
    pub const DATABASE: Self =
        Self { describe_tables: true, follow: true, reread: true, tell_time: true, ..Self::NONE };
}

#[derive(Clone, Copy)]
pub struct SinkCapabilities {
    pub upsert: bool,
    /// Its targets may have no columns, or it says itself which may not.
    pub take_documents: bool,
    /// Several tables may write to one target.
    pub merge_tables: bool,
    /// Its targets fence each worker's share apart.
    pub take_workers: bool,
    /// Its writers have `Revisit`.
    pub revisit: bool,
    /// It has `SinkSpec::scanner`.
    pub be_scanned: bool,
    /// It has a `Broker`, and its writers `Publish`.
    pub carry_messages: bool,
}

impl SinkCapabilities {
    pub const NONE: Self = Self {
        upsert: false,
        take_documents: false,
        merge_tables: false,
        take_workers: false,
        revisit: false,
        be_scanned: false,
        carry_messages: false,
    };
}
