//! The connectors of a binary, and how a section of a spec chooses one.

use std::sync::Arc;
use std::time::Duration;

use tenon_core::{Located, Name, Span};

use super::{
    About, Broker, Connector, ReferenceKind, ReferenceSpec, SinkCapabilities, SinkKind, SinkSpec, SourceCapabilities,
    SourceKind, SourceSpec,
};
use crate::{Absent, Composed, Form, Key, Section, Value};

const SOURCE_KEYS: &[Key] = &[Key::new("kind", Form::Composed(Composed::SourceKind), "The kind of system.")
    .required("say what kind of system it is")];
const SINK_KEYS: &[Key] =
    &[Key::new("type", Form::Composed(Composed::SinkType), "The kind of system.").or_else("by the `uri`")];
const REFERENCE_KEYS: &[Key] = &[
    Key::new("follow", Form::Text, "A table of the pipeline's own database."),
    Key::new("uri", Form::Text, "A server's URI, or the path of a file."),
];

#[derive(Clone, Copy)]
pub struct Connectors(pub &'static [Connector]);

/// A pipeline's source or its sink.
pub struct End<Kind: 'static, Spec: ?Sized> {
    pub kind: &'static Kind,
    pub spec: Arc<Spec>,
    pub span: Span,
}

impl<Kind, Spec: ?Sized> Clone for End<Kind, Spec> {
    fn clone(&self) -> Self {
        Self { kind: self.kind, spec: self.spec.clone(), span: self.span }
    }
}

pub type SourceEnd = End<SourceKind, dyn SourceSpec>;
pub type SinkEnd = End<SinkKind, dyn SinkSpec>;

impl Connectors {
    pub fn sources(self) -> impl Iterator<Item = &'static SourceKind> {
        self.0.iter().flat_map(|connector| connector.sources)
    }

    pub fn references(self) -> impl Iterator<Item = &'static ReferenceKind> {
        self.0.iter().flat_map(|connector| connector.references)
    }

    pub fn sinks(self) -> impl Iterator<Item = &'static SinkKind> {
        self.0.iter().flat_map(|connector| connector.sinks)
    }

    /// One that has no URIs reads paths.
    pub fn source_of(self, uri: &str) -> Option<&'static SourceKind> {
        let by_path =
            || self.sources().find(|kind| kind.about.uris.is_empty() && !uri.contains("://") && !uri.contains('@'));
        by_uri(self.sources().map(|kind| (&kind.about, kind)), uri).map(|(_, kind)| kind).or_else(by_path)
    }

    /// Their titles, for a message.
    pub fn sinks_that(self, can: fn(&SinkCapabilities) -> bool) -> String {
        one_of(self.sinks().filter(|kind| can(&kind.can)).map(|kind| kind.about.title))
    }

    /// The keys of a section under any connector, each with the title of the one that has it unless all do.
    pub fn keys_of(self, section: Composed) -> Vec<(Option<&'static str>, Key)> {
        let own = |about: &About| (about.title, about.keys.concat());
        let (common, kinds): (_, Vec<_>) = match section {
            Composed::Source => (SOURCE_KEYS, self.sources().map(|kind| own(&kind.about)).collect()),
            Composed::Sink => (SINK_KEYS, self.sinks().map(|kind| (kind.about.title, kind.keys())).collect()),
            Composed::Reference | Composed::NamedReference => {
                (REFERENCE_KEYS, self.references().map(|kind| own(&kind.about)).collect())
            }
            Composed::Table => (&[], self.sinks().map(|kind| (kind.about.title, kind.table_keys.to_vec())).collect()),
            Composed::SourceKind | Composed::SinkType => return Vec::new(),
        };
        let owned = kinds.into_iter().flat_map(|(title, keys)| keys.into_iter().map(move |key| (Some(title), key)));
        common.iter().map(|key| (None, *key)).chain(owned).collect()
    }

    /// With the keys of every connector, until one is chosen.
    pub fn section<'a>(self, value: Value<'a>, section: Composed, more: &[Key]) -> Option<Section<'a>> {
        let keys = more.iter().copied().chain(self.keys_of(section).into_iter().map(|(_, key)| key));
        value.section(&Vec::from_iter(keys))
    }

    pub fn read_source(self, value: Value<'_>) -> Option<SourceEnd> {
        let source = self.section(value, Composed::Source, &[])?;
        let kinds = Vec::from_iter(self.sources().map(|kind| (kind.about.name, kind)));
        let named = source.require("kind", format!("add kind: {}", one_of(kinds.iter().map(|(name, _)| *name))))?;
        let kind = named.choice(&kinds)?;
        let span = source.get("uri").unwrap_or(named).span();
        Some(End { kind, spec: (kind.read)(&narrowed(source, SOURCE_KEYS, &kind.about))?, span })
    }

    /// With its commit interval.
    pub fn read_sink(self, value: Value<'_>) -> Option<(SinkEnd, Duration)> {
        let sink = self.section(value, Composed::Sink, &[])?;
        let uri = sink.get("uri");
        let kind = match sink.get("type") {
            Some(named) => named.choice(&Vec::from_iter(self.sinks().map(|kind| (kind.about.name, kind))))?,
            None => {
                let uri = uri.map_or(Some(String::new()), Value::text)?;
                by_uri(self.sinks().map(|kind| (&kind.about, kind)), &uri)?.1
            }
        };
        let sink = sink.narrowed([SINK_KEYS, &kind.keys()].concat(), &format!("to {}", kind.about.called));
        let interval = sink.read("commitInterval", Value::duration);
        Some((End { kind, spec: (kind.read)(&sink)?, span: uri.unwrap_or(value).span() }, interval?))
    }

    /// For a section that has no `follow`.
    pub fn read_reference(self, reference: Section<'_>) -> Option<Located<Arc<dyn ReferenceSpec>>> {
        let prefixes = |has: &dyn Fn(&About) -> bool| {
            let kinds = self.references().map(|kind| &kind.about).filter(|about| has(about));
            one_of(kinds.filter_map(|about| about.uris.first().copied()).filter(|prefix| !prefix.is_empty()))
        };
        let help = format!("give a {} URI, or the path of a file", prefixes(&|_| true));
        let uri = reference.require("uri", format!("{help}; or name a table of the source with `follow`"))?;
        let text = uri.text()?;
        let (prefix, kind) = by_uri(self.references().map(|kind| (&kind.about, kind)), &text)?;
        if prefix.is_empty() {
            if text.contains("://") {
                return uri.refuse("this kind of reference is not supported by this release", help);
            }
            // Errors quote paths, so a database URI with a mistyped scheme must not pass for one.
            if text.contains(':') && text.contains('@') {
                return uri.refuse("this URI has no scheme", help);
            }
            let needed = self.keys_of(Composed::Reference).into_iter().map(|(_, key)| key);
            let mut needed = needed.filter(|key| matches!(key.absent, Absent::Required(_)));
            if let Some(Key { name, .. }) = needed.find(|key| reference.get(key.name).is_some()) {
                let owners = prefixes(&|about| about.keys.concat().iter().any(|key| key.name == name));
                return uri
                    .refuse(format!("a `{name}` cannot be read from a file"), format!("start the URI with {owners}"));
            }
        }
        Some(Located { value: (kind.read)(&narrowed(reference, REFERENCE_KEYS, &kind.about))?, span: uri.span() })
    }
}

fn narrowed<'a>(section: Section<'a>, common: &[Key], about: &About) -> Section<'a> {
    section.narrowed([common, &about.keys.concat()].concat(), &format!("to {}", about.called))
}

/// With the prefix that chose it.
fn by_uri<T: Copy>(kinds: impl Iterator<Item = (&'static About, T)>, uri: &str) -> Option<(&'static str, T)> {
    let prefixes = kinds.flat_map(|(about, kind)| about.uris.iter().map(move |prefix| (*prefix, kind)));
    prefixes.filter(|(prefix, _)| uri.starts_with(prefix)).max_by_key(|(prefix, _)| prefix.len())
}

/// Such as `a, b or c`.
fn one_of<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut names = Vec::from_iter(names);
    names.dedup();
    match names.split_last() {
        Some((last, others @ [_, ..])) => format!("{} or {last}", others.join(", ")),
        _ => names.concat(),
    }
}

/// What the rest of a spec is checked against. An end that had problems of its own is `None`, and is taken to lack nothing.
#[derive(Clone, Copy)]
pub struct Ends<'a> {
    pub connectors: Connectors,
    pub source: Option<&'a SourceEnd>,
    pub sink: Option<&'a SinkEnd>,
}

impl<'a> Ends<'a> {
    pub fn source_cannot(self, can: fn(&SourceCapabilities) -> bool) -> Option<&'static About> {
        self.source.map(|source| source.kind).filter(|kind| !can(&kind.can)).map(|kind| &kind.about)
    }

    pub fn sink_cannot(self, can: fn(&SinkCapabilities) -> bool) -> Option<&'static About> {
        self.sink.map(|sink| sink.kind).filter(|kind| !can(&kind.can)).map(|kind| &kind.about)
    }

    /// Where notifications and bad records go: the sink's, or else the source's.
    pub fn broker(self) -> Option<&'a dyn Broker> {
        self.sink.and_then(|sink| sink.spec.broker()).or_else(|| self.source?.spec.broker())
    }

    pub fn lack_a_broker(self) -> bool {
        self.source.is_some() && self.sink.is_some() && self.broker().is_none()
    }

    /// The titles of the systems that could be one, for a message.
    pub fn possible_brokers(self) -> String {
        self.connectors.sinks_that(|can| can.carry_messages)
    }

    /// Reads a topic's name by the rules of the ends' broker, or else of `other`.
    pub fn topic_name(self, value: Value<'_>, other: Option<&dyn Broker>) -> Option<Name> {
        self.broker().or(other).map_or_else(|| value.name(), |broker| broker.topic_name(value))
    }
}
