use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt::{Display, Write};
use std::sync::Arc;

use tenon_core::catalog::{Case, Catalog, Dialect, Letters, Session, TextType};
use tenon_core::collation::Collation;
use tenon_core::{Error, ErrorKind, Result};

use crate::expr::Expr;
use crate::kernel::Fault;
use crate::types::{Claim, Text, Type};

type LettersByCollation = HashMap<(Arc<str>, Case), Arc<Letters>>;

/// The functions of one database.
pub struct Library<'a> {
    pub catalog: &'a dyn Catalog,
    pub session: Session,
    /// Whether any expression so far depends on the session's time zone.
    pub uses_time_zone: Cell<bool>,
    /// Whether any is Tenon's own, which the database would not take.
    pub is_beyond_the_database: Cell<bool>,
    /// Whether the database would give any in a form that cannot be compared with a target's.
    pub is_judged_otherwise: Cell<bool>,
    letters: RefCell<LettersByCollation>,
}

impl<'a> Library<'a> {
    pub fn new(catalog: &'a dyn Catalog) -> Result<Self> {
        Ok(Self {
            catalog,
            session: catalog.session()?,
            uses_time_zone: Cell::default(),
            is_beyond_the_database: Cell::default(),
            is_judged_otherwise: Cell::default(),
            letters: RefCell::default(),
        })
    }

    pub fn is_mysql(&self) -> bool {
        self.session.dialect.is_mysql()
    }

    pub fn is_mariadb(&self) -> bool {
        self.session.dialect == Dialect::MariaDb
    }

    pub fn is_utc(&self) -> bool {
        ["UTC", "Etc/UTC", "GMT", "+00:00"].contains(&&*self.session.time_zone)
    }

    /// That of a text which has no collation of its own.
    pub fn default_text(&self) -> Text {
        Text { kind: TextType::Text, collation: self.session.collation.as_str().into(), claim: Claim::Default }
    }

    pub fn text_type(&self) -> Type {
        Type::Text(self.default_text())
    }

    pub(super) fn collation_of(&self, text: &Expr) -> Result<Arc<str>> {
        match text.ty.text() {
            Some(own) if own.collation.is_empty() => {
                Err(text.refusal("these texts have different collations", "choose one with COLLATE"))
            }
            own => Ok(own.map_or_else(|| self.default_text().collation, |own| own.collation.clone())),
        }
    }

    /// `None` if equal texts have equal bytes.
    pub(super) fn equality_of(&self, text: &Expr) -> Result<Option<Arc<Collation>>> {
        self.catalog.equality(&self.collation_of(text)?).map_err(|error| match error.kind() {
            ErrorKind::Spec => error.at(text.span).with_help(self.binary_help()),
            _ => error.at(text.span),
        })
    }

    pub(super) fn check_is_binary(&self, text: &Expr, what: &str) -> Result<()> {
        let collation = self.collation_of(text)?;
        match self.catalog.is_binary(&collation).map_err(|error| error.at(text.span))? {
            true => Ok(()),
            false => {
                Err(text.refusal(format!("Tenon cannot {what} under the collation {collation}"), self.binary_help()))
            }
        }
    }

    fn binary_help(&self) -> &'static str {
        match self.is_mysql() {
            true => "write CONVERT(... USING utf8mb4) COLLATE utf8mb4_bin to go by code points",
            false => "write ... COLLATE \"C\" to go by code points",
        }
    }

    pub(super) fn letters_of(&self, text: &Expr, case: Case) -> Result<Arc<Letters>> {
        let key = (self.collation_of(text)?, case);
        if let Some(known) = self.letters.borrow().get(&key) {
            return Ok(known.clone());
        }
        let learned = Arc::new(self.catalog.letters(&key.0, case).map_err(|error| error.at(text.span))?);
        self.letters.borrow_mut().insert(key, learned.clone());
        Ok(learned)
    }
}

pub fn wrong_type(expr: &Expr, wanted: &str) -> Error {
    expr.refusal(
        format!("this has the type {}, and {wanted} is needed here", expr.ty),
        "convert it with CAST, or give a file's or a topic's column its type in `columns`",
    )
}

pub fn constant_text<'a>(expr: &'a Expr, what: &str) -> Result<&'a str> {
    let text = expr.as_text().filter(|_| matches!(expr.ty, Type::Unknown | Type::Text(_)));
    text.ok_or_else(|| expr.refusal(format!("{what} must be a constant text"), "write it in single quotes"))
}

/// For a kernel that may fail on other rows.
pub fn give(out: &mut String, text: &str) -> Result<(), Fault> {
    out.push_str(text);
    Ok(())
}

pub fn append(out: &mut String, value: impl Display) {
    // Writing to a string cannot fail.
    let _ = write!(out, "{value}");
}
