//! The functions by their names.

use tenon_core::catalog::Case;
use tenon_core::{Error, Name, Result, suggest};

use super::json::Path;
use super::library::Library;
use super::logic::{is_present, negated};
use super::text::Ends;
use crate::expr::{Comparison, Expr, Operator};
use crate::number::Rounding;
use crate::types::Type;

const MANY: usize = usize::MAX;

/// Its names, its fewest and most arguments, and what it makes of those.
type Function = (&'static [&'static str], usize, usize, fn(&Library<'_>, Vec<Expr>) -> Result<Expr>);

/// The arguments, whose number has been checked.
fn nth(args: &[Expr], at: usize) -> Expr {
    args[at].clone()
}

const SHARED: &[Function] = &[
    (&["coalesce"], 1, MANY, |sql, args| sql.coalesce(args)),
    (&["nullif"], 2, 2, |sql, args| sql.null_if(nth(&args, 0), nth(&args, 1))),
    (&["greatest"], 1, 32, |sql, args| sql.extreme(Comparison::AtLeast, args)),
    (&["least"], 1, 32, |sql, args| sql.extreme(Comparison::AtMost, args)),
    (&["lower", "lcase"], 1, 1, |sql, args| sql.change_case(Case::Lower, nth(&args, 0))),
    (&["upper", "ucase"], 1, 1, |sql, args| sql.change_case(Case::Upper, nth(&args, 0))),
    (&["char_length", "character_length"], 1, 1, |sql, args| sql.count_characters(nth(&args, 0))),
    (&["octet_length"], 1, 1, |sql, args| sql.count_bytes(nth(&args, 0))),
    (&["concat"], 1, MANY, |sql, args| sql.concat(args)),
    (&["concat_ws"], 2, MANY, |sql, args| sql.concat_with(args)),
    (&["substring", "substr", "mid"], 2, 3, |sql, args| sql.substring(args)),
    (&["left"], 2, 2, |sql, args| sql.take(Ends::Start, args)),
    (&["right"], 2, 2, |sql, args| sql.take(Ends::End, args)),
    (&["ltrim"], 1, 2, |sql, args| sql.trim(Ends::Start, args)),
    (&["rtrim"], 1, 2, |sql, args| sql.trim(Ends::End, args)),
    (&["replace"], 3, 3, |sql, args| sql.replace(args)),
    (&["lpad"], 2, 3, |sql, args| sql.pad(Ends::Start, args)),
    (&["rpad"], 2, 3, |sql, args| sql.pad(Ends::End, args)),
    (&["reverse"], 1, 1, |sql, args| sql.reverse(args)),
    (&["repeat"], 2, 2, |sql, args| sql.repeat(args)),
    (&["md5"], 1, 1, |sql, args| sql.md5(nth(&args, 0))),
    (&["abs"], 1, 1, |sql, args| sql.abs(nth(&args, 0))),
    (&["sign"], 1, 1, |sql, args| sql.sign(nth(&args, 0))),
    (&["round"], 1, 2, |sql, args| sql.round(Rounding::HalfAway, nth(&args, 0), args.get(1).cloned())),
    (&["ceil", "ceiling"], 1, 1, |sql, args| sql.round(Rounding::Up, nth(&args, 0), None)),
    (&["floor"], 1, 1, |sql, args| sql.round(Rounding::Down, nth(&args, 0), None)),
    (&["mod"], 2, 2, |sql, args| sql.arithmetic(Operator::Remainder, nth(&args, 0), nth(&args, 1))),
    (&["sqrt"], 1, 1, |sql, args| sql.of_doubles("sqrt", args, |own, _| own.sqrt())),
    (&["exp"], 1, 1, |sql, args| sql.of_doubles("exp", args, |own, _| own.exp())),
    (&["ln"], 1, 1, |sql, args| sql.of_doubles("ln", args, |own, _| own.ln())),
    (&["power", "pow"], 2, 2, |sql, args| sql.of_doubles("power", args, f64::powf)),
    (&["masklen"], 1, 1, |sql, args| sql.network_number("masklen", nth(&args, 0), |own| own.length.into())),
    (&["family"], 1, 1, |sql, args| sql.network_number("family", nth(&args, 0), |own| if own.is_v6 { 6 } else { 4 })),
    (&["host"], 1, 1, |sql, args| sql.host(nth(&args, 0))),
    (&["date"], 1, 1, |sql, args| sql.cast(nth(&args, 0), &"date".into())),
];

const POSTGRES: &[Function] = &[
    (&["length"], 1, 1, |sql, args| sql.count_characters(nth(&args, 0))),
    (&["btrim"], 1, 2, |sql, args| sql.trim(Ends::Both, args)),
    (&["strpos"], 2, 2, |sql, args| sql.position(nth(&args, 0), nth(&args, 1))),
    (&["split_part"], 3, 3, |sql, args| sql.split_part(args)),
    (&["starts_with"], 2, 2, |sql, args| sql.starts_with(args)),
    (&["trunc"], 1, 2, |sql, args| sql.round(Rounding::TowardZero, nth(&args, 0), args.get(1).cloned())),
    (&["div"], 2, 2, |sql, args| {
        sql.arithmetic(Operator::Quotient, sql.cast(sql.as_number(nth(&args, 0))?, &"numeric".into())?, nth(&args, 1))
    }),
    (&["date_part"], 2, 2, |sql, args| sql.date_part(nth(&args, 0), nth(&args, 1))),
    (&["date_trunc"], 2, 2, |sql, args| sql.date_trunc(nth(&args, 0), nth(&args, 1))),
    (&["to_char"], 2, 2, |sql, args| sql.format_date(nth(&args, 0), nth(&args, 1))),
    (&["make_date"], 3, 3, |sql, args| sql.make_date(args)),
    (&["to_timestamp"], 1, 1, |sql, args| sql.to_timestamp(nth(&args, 0))),
    (&["timezone"], 2, 2, |sql, args| sql.at_time_zone(nth(&args, 1), nth(&args, 0))),
    (&["sha224"], 1, 1, |sql, args| sql.sha(224, nth(&args, 0))),
    (&["sha256"], 1, 1, |sql, args| sql.sha(256, nth(&args, 0))),
    (&["sha384"], 1, 1, |sql, args| sql.sha(384, nth(&args, 0))),
    (&["sha512"], 1, 1, |sql, args| sql.sha(512, nth(&args, 0))),
    (&["to_json", "row_to_json"], 1, 1, |sql, args| sql.to_json(nth(&args, 0), false)),
    (&["to_jsonb"], 1, 1, |sql, args| sql.to_json(nth(&args, 0), true)),
    (&["json_build_object"], 0, MANY, |sql, args| sql.json_object(args, false)),
    (&["jsonb_build_object"], 0, MANY, |sql, args| sql.json_object(args, true)),
    (&["json_build_array"], 0, MANY, |sql, args| sql.json_array(args, false)),
    (&["jsonb_build_array"], 0, MANY, |sql, args| sql.json_array(args, true)),
    (&["encode"], 2, 2, |sql, args| sql.encode(nth(&args, 0), nth(&args, 1))),
    (&["convert_to"], 2, 2, |sql, args| sql.convert_to(nth(&args, 0), nth(&args, 1))),
];

const MYSQL: &[Function] = &[
    (&["if"], 3, 3, |sql, args| sql.case(args[..1].to_vec(), args[1..].to_vec())),
    (&["ifnull"], 2, 2, |sql, args| sql.coalesce(args)),
    (&["isnull"], 1, 1, |_, args| Ok(negated(is_present(nth(&args, 0))))),
    (&["length"], 1, 1, |sql, args| sql.count_bytes(nth(&args, 0))),
    (&["locate"], 2, 2, |sql, args| sql.position(nth(&args, 1), nth(&args, 0))),
    (&["instr"], 2, 2, |sql, args| sql.position(nth(&args, 0), nth(&args, 1))),
    (&["substring_index"], 3, 3, |sql, args| sql.substring_index(args)),
    (&["truncate"], 2, 2, |sql, args| sql.round(Rounding::TowardZero, nth(&args, 0), args.get(1).cloned())),
    (&["year"], 1, 1, |sql, args| sql.extract("year", nth(&args, 0))),
    (&["quarter"], 1, 1, |sql, args| sql.extract("quarter", nth(&args, 0))),
    (&["month"], 1, 1, |sql, args| sql.extract("month", nth(&args, 0))),
    (&["day", "dayofmonth"], 1, 1, |sql, args| sql.extract("day", nth(&args, 0))),
    (&["dayofweek"], 1, 1, |sql, args| sql.extract("dayofweek", nth(&args, 0))),
    (&["weekday"], 1, 1, |sql, args| sql.extract("weekday", nth(&args, 0))),
    (&["dayofyear"], 1, 1, |sql, args| sql.extract("dayofyear", nth(&args, 0))),
    (&["weekofyear"], 1, 1, |sql, args| sql.extract("weekofyear", nth(&args, 0))),
    (&["hour"], 1, 1, |sql, args| sql.extract("hour", nth(&args, 0))),
    (&["minute"], 1, 1, |sql, args| sql.extract("minute", nth(&args, 0))),
    (&["second"], 1, 1, |sql, args| sql.extract("second", nth(&args, 0))),
    (&["microsecond"], 1, 1, |sql, args| sql.extract("microsecond", nth(&args, 0))),
    (&["date_add", "adddate"], 2, 2, |sql, args| moved(sql, Operator::Add, args)),
    (&["date_sub", "subdate"], 2, 2, |sql, args| moved(sql, Operator::Subtract, args)),
    (&["datediff"], 2, 2, |sql, args| sql.days_between(nth(&args, 0), nth(&args, 1))),
    (&["timestampdiff"], 3, 3, |sql, args| {
        sql.units_between(args[0].as_text().unwrap_or_default(), nth(&args, 1), nth(&args, 2))
    }),
    (&["last_day"], 1, 1, |sql, args| sql.last_day(nth(&args, 0))),
    (&["date_format"], 2, 2, |sql, args| sql.format_date(nth(&args, 0), nth(&args, 1))),
    (&["convert_tz"], 3, 3, |sql, args| sql.convert_tz(nth(&args, 0), nth(&args, 1), nth(&args, 2))),
    (&["unix_timestamp"], 1, 1, |sql, args| sql.unix_timestamp(nth(&args, 0))),
    (&["from_unixtime"], 1, 1, |sql, args| sql.of_unix_time(nth(&args, 0))),
    (&["json_extract"], 2, 2, |sql, args| sql.json_member(nth(&args, 0), Path::Dollar, nth(&args, 1))),
    (&["json_unquote"], 1, 1, |sql, args| sql.json_unquote(nth(&args, 0))),
    (&["json_value"], 2, 2, |sql, args| sql.json_value(nth(&args, 0), nth(&args, 1))),
    (&["json_object"], 0, MANY, |sql, args| sql.json_object(args, true)),
    (&["json_array"], 0, MANY, |sql, args| sql.json_array(args, true)),
    (&["inet_aton"], 1, 1, |sql, args| sql.inet_aton(nth(&args, 0))),
    (&["inet6_aton"], 1, 1, |sql, args| sql.inet6_aton(nth(&args, 0))),
    (&["sha2"], 2, 2, |sql, args| sql.sha2(nth(&args, 0), nth(&args, 1))),
    (&["hex"], 1, 1, |sql, args| sql.hex(nth(&args, 0))),
];

const CHANGING: &str = "now current_timestamp current_date current_time localtime localtimestamp curdate curtime sysdate \
    utc_timestamp utc_date clock_timestamp statement_timestamp transaction_timestamp random rand uuid gen_random_uuid nextval \
    current_user";

/// A bare number counts days.
fn moved(sql: &Library<'_>, operator: Operator, args: Vec<Expr>) -> Result<Expr> {
    let by =
        if matches!(args[1].ty, Type::Interval(_)) { nth(&args, 1) } else { sql.interval(nth(&args, 1), Some("day"))? };
    sql.arithmetic(operator, nth(&args, 0), by)
}

impl Library<'_> {
    fn functions(&self) -> impl Iterator<Item = &'static Function> {
        SHARED.iter().chain(if self.is_mysql() { MYSQL } else { POSTGRES })
    }

    /// `name` is in lower case.
    pub fn check_has(&self, name: &Name) -> Result<&'static Function> {
        let is_among = |names: &str| names.split(' ').any(|own| own == name.value);
        self.functions().find(|(names, ..)| names.contains(&name.as_str())).ok_or_else(|| {
            let (message, help) = if is_among(CHANGING) {
                (
                    "gives another value each time, so no table can stay equal to it",
                    "add the time of each change with `metadata`".into(),
                )
            } else if name.value == "group_concat" {
                ("cuts its result to a length that each session sets", "write JSON_ARRAYAGG or array_agg".into())
            } else {
                let help = suggest(name, self.functions().flat_map(|(names, ..)| names.iter().copied()));
                (
                    "is not a function that Tenon has",
                    if help.starts_with("did") { help } else { "docs/query.md lists them".into() },
                )
            };
            Error::spec(name.span, format!("`{name}` {message}")).with_help(help)
        })
    }

    pub fn call(&self, name: &Name, args: Vec<Expr>) -> Result<Expr> {
        let &(_, fewest, most, bind) = self.check_has(name)?;
        if !(fewest..=most).contains(&args.len()) {
            let counts = match most {
                MANY => format!("at least {fewest}"),
                _ if most == fewest => fewest.to_string(),
                _ => format!("{fewest} to {most}"),
            };
            let error = Error::spec(name.span, format!("`{name}` has {} arguments here", args.len()));
            return Err(error.with_help(format!("Tenon's takes {counts}")));
        }
        bind(self, args)
    }
}
