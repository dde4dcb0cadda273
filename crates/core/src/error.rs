use std::fmt::{self, Display};
use std::ops::Deref;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller should do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The spec is wrong, on its own or against the schemas it names.
    Spec,
    /// Trying again later may work.
    Transient,
    /// Someone has to act.
    Failed,
    /// Not a fault: the run was asked to stop while this was waiting.
    Stopped,
    /// Not a fault: the source has learned something that it can act on only from what the targets have committed.
    Restart,
    /// Not a fault: a table's key or types are no longer those that the pipeline was bound to.
    Replan,
}

/// What an error keeps from going on.
#[derive(Clone, Debug, PartialEq)]
enum Scope {
    /// By its id.
    Table(String),
    Run,
}

/// How a server identifies the error that it has answered with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerCode {
    Number(u16),
    SqlState([u8; 5]),
}

/// A range of bytes in the spec file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

/// A setting with the place where it was written. The place takes no part in comparisons.
#[derive(Clone, Debug, Default)]
pub struct Located<T> {
    pub value: T,
    pub span: Span,
}

pub type Name = Located<String>;

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: PartialEq> PartialEq for Located<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: Display> Display for Located<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

impl From<&str> for Located<String> {
    fn from(value: &str) -> Self {
        Self { value: value.to_owned(), span: Span::default() }
    }
}

/// What happened, where, and what to do. Boxed, so that a `Result` stays small on the hot path.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    span: Option<Span>,
    code: Option<ServerCode>,
    scope: Option<Scope>,
    others: Vec<Error>,
}

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details { kind, message, help: None, span: None, code: None, scope: None, others: Vec::new() }))
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn transient(message: impl Display) -> Self {
        Self::new(ErrorKind::Transient, message)
    }

    pub fn spec(span: Span, message: impl Display) -> Self {
        Self::new(ErrorKind::Spec, message).at(span)
    }

    pub fn restart(message: impl Display) -> Self {
        Self::new(ErrorKind::Restart, message)
    }

    pub fn stopped() -> Self {
        Self::new(ErrorKind::Stopped, "stopped")
    }

    /// Keeps the whole chain of causes, since libraries often put the useful part last.
    pub fn caused_by(kind: ErrorKind, cause: &dyn std::error::Error) -> Self {
        let mut message = cause.to_string();
        for inner in std::iter::successors(cause.source(), |error| error.source()) {
            let inner = inner.to_string();
            if !message.contains(&inner) {
                message = format!("{message}: {inner}");
            }
        }
        Self::new(kind, message)
    }

    /// Succeeds if there are no problems, and otherwise fails with all of them.
    pub fn all(problems: impl IntoIterator<Item = Error>) -> Result<()> {
        let mut problems = problems.into_iter();
        problems.next().map_or(Ok(()), |first| Err(first.and(problems)))
    }

    #[must_use]
    pub fn and(mut self, others: impl IntoIterator<Item = Error>) -> Self {
        self.0.others.extend(others.into_iter().flat_map(Error::into_list));
        self
    }

    /// This problem, and those that were found with it.
    fn each(&mut self, change: impl Fn(&mut Details)) {
        change(&mut self.0);
        self.0.others.iter_mut().for_each(|other| change(&mut other.0));
    }

    pub fn into_list(mut self) -> Vec<Error> {
        let others = std::mem::take(&mut self.0.others);
        std::iter::once(self).chain(others).collect()
    }

    /// Says what to do.
    #[must_use]
    pub fn with_help(mut self, help: impl Display) -> Self {
        self.0.help = Some(help.to_string());
        self
    }

    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.each(|problem| problem.kind = kind);
        self
    }

    #[must_use]
    pub fn with_code(mut self, code: ServerCode) -> Self {
        self.0.code = Some(code);
        self
    }

    /// Says where it happened, in front of what is already said.
    #[must_use]
    pub fn within(mut self, place: impl Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    /// Points at the spec, unless the error already points at something more exact.
    #[must_use]
    pub fn at(mut self, span: Span) -> Self {
        self.each(|problem| problem.span = problem.span.or(Some(span)));
        self
    }

    /// For an error of a spec that nobody has seen.
    #[must_use]
    pub fn without_place(mut self) -> Self {
        self.each(|problem| problem.span = None);
        self
    }

    /// Says that other tables could go on without this one, unless the error is known to be the whole run's.
    #[must_use]
    pub fn of_table(mut self, id: &str) -> Self {
        self.each(|problem| {
            if problem.scope != Some(Scope::Run) {
                problem.scope = Some(Scope::Table(id.to_owned()));
            }
        });
        self
    }

    /// Says that no table can go on, whichever has met it.
    #[must_use]
    pub fn of_the_run(mut self) -> Self {
        self.each(|problem| problem.scope = Some(Scope::Run));
        self
    }

    /// The id of the table that it is confined to.
    pub fn table(&self) -> Option<&str> {
        if let Some(Scope::Table(id)) = &self.0.scope { Some(id) } else { None }
    }

    /// Whether someone has to act on it, and only its table need wait for that.
    pub fn stops_one_table(&self) -> bool {
        let is_confined =
            |one: &Self| matches!(one.kind(), ErrorKind::Failed | ErrorKind::Spec) && one.table().is_some();
        is_confined(self) && self.0.others.iter().all(is_confined)
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// For an error of decoding: whether the record is at fault, and not the spec or a server that has its schema.
    pub fn is_of_a_record(&self) -> bool {
        self.kind() == ErrorKind::Failed && self.code().is_none()
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    pub fn code(&self) -> Option<ServerCode> {
        self.0.code
    }

    pub fn span(&self) -> Option<Span> {
        self.0.span
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        self.help().map_or(Ok(()), |help| write!(f, " ({help})"))
    }
}

impl std::error::Error for Error {}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::caused_by(ErrorKind::Failed, &error)
    }
}

/// An `Error` that had to cross a `Read` or `Write` comes back as it was.
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        error.downcast::<Error>().unwrap_or_else(|error| {
            match (error.kind(), Self::caused_by(ErrorKind::Failed, &error)) {
                (StorageFull | QuotaExceeded, full) => full
                    .with_help("free some space on that disk, and start again; nothing that was committed is lost")
                    .of_the_run(),
                (_, other) => other,
            }
        })
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// For work that a stop ends as well as its end does.
pub fn ignore_stop(outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::Stopped { Ok(()) } else { Err(error) })
}

/// Adds the place to the error of a `Result`.
pub trait Context<T> {
    fn within(self, place: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn within(self, place: impl Display) -> Result<T> {
        self.map_err(|error| error.into().within(place))
    }
}

/// Help for a name that is not among `known`: the nearest one, or else all of them.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 30;
    let squash = |text: &str| text.to_lowercase().replace(['_', '-', ' '], "");
    let known: Vec<&str> = known.into_iter().collect();
    let wanted = squash(name);
    let nearest = known.iter().map(|known| (strsim::damerau_levenshtein(&wanted, &squash(known)), known)).min();
    match nearest {
        Some((distance, nearest)) if distance <= wanted.len().div_ceil(4) => format!("did you mean `{nearest}`?"),
        Some(_) => format!("choose from `{}`", known[..known.len().min(MOST_LISTED)].join("`, `")),
        None => "there are none to choose from".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_the_nearest_name_or_lists_all() {
        assert_eq!(suggest("join_type", ["on", "joinType"]), "did you mean `joinType`?");
        assert_eq!(suggest("colour", ["on", "joinType"]), "choose from `on`, `joinType`");
    }

    #[test]
    fn a_place_reaches_every_problem_that_has_none() {
        let exact = Span { start: 1, end: 2 };
        let rough = Span { start: 0, end: 9 };
        let problems = Error::failed("a").and([Error::spec(exact, "b"), Error::failed("c")]).at(rough).into_list();
        assert_eq!(Vec::from_iter(problems.iter().filter_map(Error::span)), [rough, exact, rough]);
    }

    #[test]
    fn keeps_its_kind_through_io() {
        let crossed = std::io::Error::from(Error::transient("503"));
        assert_eq!(Error::from(crossed).kind(), ErrorKind::Transient);
    }
}
