//! A query as a reference, in a spec.

use std::any::Any;
use std::sync::Arc;

use tenon_core::{Name, Reference, Result, Stop};
use tenon_spec::{Connected, Overview, ReferenceSpec, Section, Value};

use crate::{Address, Scheme, keys};

type Open = fn(Address, Name, &Stop) -> Box<dyn Reference>;

pub struct Query {
    address: Address,
    sql: Name,
    open: Open,
}

impl PartialEq for Query {
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address && self.sql == other.sql
    }
}

impl Query {
    pub fn read(reference: &Section<'_>, scheme: &Scheme, open: Open) -> Option<Arc<dyn ReferenceSpec>> {
        let address = keys::address(reference, scheme);
        let sql = reference.read("query", Value::name);
        Some(Arc::new(Self { address: address?, sql: sql?, open }))
    }

    /// Its SQL, if the reference is a query at this address.
    pub fn at<'a>(address: &Address, reference: &'a dyn ReferenceSpec) -> Option<&'a str> {
        let query = (reference as &dyn Any).downcast_ref::<Self>()?;
        (query.address == *address).then_some(&query.sql)
    }
}

impl ReferenceSpec for Query {
    fn connect(&self, _: &Overview, stop: &Stop) -> Result<Connected> {
        Ok(Connected::Refreshed((self.open)(self.address.clone(), self.sql.clone(), stop)))
    }
}
