use std::sync::Arc;

use tenon_core::catalog::{Case, Catalog, Dialect, Letters, Session, SqlTable};
use tenon_core::collation::Collation;
use tenon_core::settings::Override;
use tenon_core::{Error, Name, Result};

const UNICODE: &str = "C.UTF-8";

/// The catalog of topics and files: that of a Postgres database in UTC, with the locale `C.UTF-8` and no tables.
pub struct NoDatabase;

impl Catalog for NoDatabase {
    fn session(&self) -> Result<Session> {
        Ok(Session {
            dialect: Dialect::Postgres,
            time_zone: "UTC".to_owned(),
            collation: UNICODE.to_owned(),
            quotient_digits: 0,
            last_second: 0,
            has_english_months: true,
            is_unicode: true,
        })
    }

    fn table(&self, name: &Name, _: &[Override]) -> Result<SqlTable> {
        Err(Error::spec(name.span, format!("there is no table `{name}`")).with_help("add it to `references`"))
    }

    fn equality(&self, collation: &str) -> Result<Option<Arc<Collation>>> {
        self.is_binary(collation).map(|_| None)
    }

    fn is_binary(&self, collation: &str) -> Result<bool> {
        match collation {
            UNICODE | "C" | "POSIX" => Ok(true),
            _ => Err(Error::failed(format!("only a database knows the collation {collation}")).with_help("remove it")),
        }
    }

    fn letters(&self, collation: &str, case: Case) -> Result<Letters> {
        self.is_binary(collation)?;
        // The C library maps each letter to one.
        let change = |letter: char| match case {
            Case::Lower => letter.to_lowercase().next(),
            Case::Upper => Some(letter.to_uppercase()).filter(|upper| upper.len() == 1)?.next(),
        };
        let letters = '\0'..=if collation == UNICODE { '\u{1ffff}' } else { '\x7f' };
        let changed = letters.filter_map(|letter| Some((letter, change(letter).filter(|to| *to != letter)?.into())));
        Ok(Letters { changed: changed.collect(), has_final_sigma: false })
    }

    fn check_statement(&self, _: &str) -> Result<()> {
        Ok(())
    }
}
