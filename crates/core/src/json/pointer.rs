use super::scan::{Member, members, skip_space, value_end};

/// A member's name, or an RFC 6901 pointer if it starts with `/`. Of members with one name, the last counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pointer {
    first: String,
    rest: Vec<String>,
}

impl Pointer {
    pub fn new(path: &str) -> Self {
        let Some(path) = path.strip_prefix('/') else { return Self::member(path) };
        let mut steps = path.split('/').map(|step| step.replace("~1", "/").replace("~0", "~"));
        Self { first: steps.next().unwrap_or_default(), rest: steps.collect() }
    }

    pub fn member(name: &str) -> Self {
        Self { first: name.to_owned(), rest: Vec::new() }
    }

    /// The name of the member at which it starts.
    pub fn first(&self) -> &str {
        &self.first
    }

    pub fn steps(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.first).chain(&self.rest).map(String::as_str)
    }

    /// Whether the pointer leads into this member of the outermost object.
    #[inline(always)]
    pub fn starts_at(&self, member: &Member<'_>) -> bool {
        member.is_named(self.first.as_bytes())
    }

    /// Follows the rest of the way from the value of the member at which it starts.
    #[inline]
    pub fn descend<'a>(&self, value: &'a [u8]) -> Option<&'a [u8]> {
        self.rest.iter().try_fold(value, |value, step| child(value, step))
    }

    pub fn find<'a>(&self, document: &'a [u8]) -> Option<&'a [u8]> {
        self.descend(child(document, &self.first)?)
    }
}

fn child<'a>(value: &'a [u8], step: &str) -> Option<&'a [u8]> {
    if value.first() != Some(&b'[') {
        return members(value)
            .flatten()
            .filter(|member| member.is_named(step.as_bytes()))
            .last()
            .map(|last| last.value);
    }
    let mut start = 1;
    for _ in 0..step.parse::<usize>().ok()? {
        start = skip_space(value, value_end(value, start).ok()?) + 1;
    }
    Some(&value[skip_space(value, start)..value_end(value, start).ok()?])
}
