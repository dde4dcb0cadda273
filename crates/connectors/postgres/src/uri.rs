//! How libpq, and hosted services, spell a URI.

use tenon_database::{Parameter, Scheme};

pub const SCHEME: &Scheme = &Scheme {
    prefixes: &["postgres://", "postgresql://"],
    port: 5432,
    parameters: &[
        ("channel_binding", Parameter::ChannelBinding),
        ("application_name", Parameter::Startup),
        ("options", Parameter::Startup),
        ("gssencmode", Parameter::OneOf(&[("disable", ()), ("prefer", ())])),
        ("connect_timeout", Parameter::Ignored),
        ("sslnegotiation", Parameter::Ignored),
        ("pgbouncer", Parameter::Ignored),
        ("supa", Parameter::Ignored),
    ],
};

#[cfg(test)]
mod tests {
    use tenon_database::Address;

    use super::*;

    #[test]
    fn refuses_what_it_would_not_honour() {
        for uri in [
            "postgres://u@db?sslmode=disable&channel_binding=require",
            "postgres://u@db?gssencmode=require",
            "postgres://u@db?options=a%00user%00b",
            "postgres://u:hunter@db?channel_binding=require&sslcert=a@b",
        ] {
            assert!(!Address::parse(uri, SCHEME).unwrap_err().to_string().contains("hunter"), "{uri}");
        }
    }
}
