//! A connector with a database's and a table's capabilities, whose parts each test supplies.

use std::cell::RefCell;
use std::sync::Arc;

use tenon_core::{Error, Name, Reference, Result, SinkCustody, Source, Stop, Target, TargetPlan};
use tenon_plan::Plan;
use tenon_spec::{
    About, Connected, Connector, Connectors, Form, Key, Overview, ReferenceKind, ReferenceSpec, Section,
    SinkCapabilities, SinkKind, SinkSpec, SourceCapabilities, SourceKind, SourceSpec, SpecFile, TableOverview,
    TargetSpec, Value,
};

pub trait Parts: Send + Sync {
    fn source(&self) -> Box<dyn Source>;

    fn reference(&self) -> Box<dyn Reference>;

    fn target(&self, plan: TargetPlan) -> Box<dyn Target>;
}

thread_local! {
    /// A connector's readers are plain functions, so they find the test's parts here.
    static PARTS: RefCell<Option<Fake>> = const { RefCell::new(None) };
}

const URI: Key = Key::new("uri", Form::Text, "Unused.");
const ABOUT: About = About { name: "fake", title: "a fake", called: "a fake", uris: &[""], keys: &[&[URI]] };

const CONNECTOR: Connector = Connector {
    sources: &[SourceKind { about: ABOUT, can: SourceCapabilities::DATABASE, read: |_| Some(Fake::current()) }],
    references: &[ReferenceKind { about: ABOUT, read: |_| Some(Fake::current()) }],
    sinks: &[SinkKind {
        about: ABOUT,
        commit_interval: "1h",
        table_keys: &[],
        can: SinkCapabilities { upsert: true, revisit: true, ..SinkCapabilities::NONE },
        read: |_| Some(Fake::current()),
    }],
};

pub fn plan(spec: &str, parts: impl Parts + 'static) -> Plan {
    PARTS.set(Some(Fake(Arc::new(parts))));
    tenon_plan::parse(&SpecFile::new("pipeline.yaml", spec), Connectors(&[CONNECTOR]), &|_| None).unwrap()
}

#[derive(Clone)]
struct Fake(Arc<dyn Parts>);

impl Fake {
    fn current() -> Arc<Self> {
        Arc::new(PARTS.with_borrow(|parts| parts.clone().unwrap()))
    }
}

impl PartialEq for Fake {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl SourceSpec for Fake {
    fn table_names(&self, value: Value<'_>) -> Option<Vec<Name>> {
        value.names()
    }

    fn connect(&self, _: &Overview, _: &Stop) -> Result<Box<dyn Source>> {
        Ok(self.0.source())
    }
}

impl ReferenceSpec for Fake {
    fn connect(&self, _: &Overview, _: &Stop) -> Result<Connected> {
        Ok(Connected::Refreshed(self.0.reference()))
    }
}

impl SinkSpec for Fake {
    fn target(&self, name: Value<'_>, _: &Section<'_>) -> Option<(Name, Arc<dyn TargetSpec>)> {
        Some((name.name()?, Arc::new(self.clone())))
    }

    fn address(&self) -> String {
        String::new()
    }

    fn custody(&self, _: &Overview, _: &Stop) -> Result<Box<dyn SinkCustody>> {
        Err(Error::failed("a fake keeps nothing apart from a run"))
    }

    fn mirror(&self, _: &str, _: &str, step: &str) -> Option<(String, Arc<dyn TargetSpec>)> {
        Some((step.to_owned(), Arc::new(self.clone())))
    }
}

impl TargetSpec for Fake {
    fn connect(&self, plan: TargetPlan, _: &TableOverview<'_>, _: &Overview, _: &Stop) -> Result<Box<dyn Target>> {
        Ok(self.0.target(plan))
    }
}
