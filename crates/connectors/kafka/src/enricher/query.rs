//! Enricher's query language.

use tenon_core::{Error, Result, text};

#[derive(Debug, PartialEq)]
pub struct Query {
    /// `None` for `*`.
    pub fields: Option<Vec<String>>,
    pub inputs: Vec<String>,
    pub joins: Vec<Join>,
    pub output: String,
}

#[derive(Debug, PartialEq)]
pub struct Join {
    pub fields: Option<Vec<String>>,
    pub topic: String,
    pub by: Option<String>,
    pub joiner: String,
}

pub fn parse(text: &str) -> Result<Query> {
    let spaced =
        [',', '*', '(', ')'].iter().fold(text.to_owned(), |text, symbol| text.replace(*symbol, &format!(" {symbol} ")));
    let words: Vec<&str> =
        spaced.trim_end().trim_end_matches(';').split_whitespace().filter(|word| !["(", ")"].contains(word)).collect();
    let mut words = Words(&words);

    let fields = words.selection()?;
    let inputs = words.names()?;
    let mut joins = Vec::new();
    while words.take("JOIN") {
        let fields = words.selection()?;
        let topic = words.name()?;
        let by = words.take("BY").then(|| words.name()).transpose()?.filter(|field| field != "__KEY");
        words.expect(&["USING"])?;
        joins.push(Join { fields, topic, by, joiner: words.name()? });
    }
    if words.take("ENRICH") {
        words.expect(&["WITH"])?;
        return Err(Error::failed(format!("`ENRICH WITH {}` runs Java code, which Tenon cannot", words.name()?))
            .with_help("remove it, and put the data that it looks up in a topic, a table or a file"));
    }
    [&["INSERT"][..], &["INTO"], &["STREAM", "TABLE"]].into_iter().try_for_each(|keywords| words.expect(keywords))?;
    let output = words.name()?;
    if words.0.is_empty() { Ok(Query { fields, inputs, joins, output }) } else { Err(words.expected("the end")) }
}

struct Words<'a>(&'a [&'a str]);

impl Words<'_> {
    fn expected(&self, what: &str) -> Error {
        Error::failed(format!(
            "expected {what}, and found {}",
            self.0.first().map_or("the end".to_owned(), |word| format!("`{}`", text::excerpt(word.as_bytes())))
        ))
    }

    fn take(&mut self, keyword: &str) -> bool {
        let found = self.0.first().is_some_and(|word| word.eq_ignore_ascii_case(keyword));
        self.0 = &self.0[usize::from(found)..];
        found
    }

    fn expect(&mut self, one_of: &[&str]) -> Result<()> {
        if one_of.iter().any(|keyword| self.take(keyword)) { Ok(()) } else { Err(self.expected(&one_of.join(" or "))) }
    }

    fn name(&mut self) -> Result<String> {
        let is_name = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let (name, rest) =
            self.0.split_first().filter(|(word, _)| is_name(word)).ok_or_else(|| self.expected("a name"))?;
        self.0 = rest;
        Ok((*name).to_owned())
    }

    /// Without repeats.
    fn names(&mut self) -> Result<Vec<String>> {
        let mut names = vec![self.name()?];
        while self.take(",") {
            names.extend(Some(self.name()?).filter(|name| !names.contains(name)));
        }
        Ok(names)
    }

    /// From SELECT to the word before the topics.
    fn selection(&mut self) -> Result<Option<Vec<String>>> {
        self.expect(&["SELECT"])?;
        let fields = if self.take("*") { None } else { Some(self.names()?) };
        self.expect(&["FROM"])?;
        self.expect(&["STREAM", "TABLE"]).map(|()| fields)
    }
}
