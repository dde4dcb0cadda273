//! YAML as a tree of text with places. Scalars stay text: the key decides the type, so `on` and `007` are safe.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, StrInput};
use tenon_core::{Error, Name, Result, Span};

const MAX_DEPTH: usize = 32;
/// Counted after aliases are expanded, in values and bytes of text, so that a small file cannot become a huge tree.
const MAX_WEIGHT: usize = 4 << 20;

#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Name, Node)>),
}

pub fn parse(text: &str) -> Result<Node> {
    let offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]).collect();
    let mut tree = Tree { text, parser: Parser::new_from_str(text), offsets, anchors: HashMap::new(), weight: 0 };
    let mut root = None;
    loop {
        match tree.next()? {
            (Event::StreamEnd, _) => break,
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, span) => match (tree.node(event, span, 0)?, &root) {
                (Node { content: Content::Null, .. }, _) => {}
                (node, None) => root = Some(node),
                (_, Some(_)) => {
                    return Err(
                        Error::spec(span, "a second document starts here").with_help("keep one pipeline a file")
                    );
                }
            },
        }
    }
    root.ok_or_else(|| {
        Error::spec(Span::default(), "the spec is empty").with_help("it needs `pipeline`, `source` and `tables`")
    })
}

struct Tree<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// The parser counts characters, and spans count bytes.
    offsets: Vec<usize>,
    anchors: HashMap<usize, (Node, usize)>,
    weight: usize,
}

impl<'a> Tree<'a> {
    fn offset(&self, characters: usize) -> usize {
        self.offsets.get(characters).copied().unwrap_or(self.text.len())
    }

    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        match self.parser.next() {
            Some(Ok((event, span))) => {
                Ok((event, Span { start: self.offset(span.start.index()), end: self.offset(span.end.index()) }))
            }
            Some(Err(error)) => Err(self.syntax_error(&error)),
            None => Ok((Event::StreamEnd, Span::default())),
        }
    }

    fn syntax_error(&self, error: &ScanError) -> Error {
        let start = self.offset(error.marker().index());
        let line = self.text.lines().nth(error.marker().line().saturating_sub(1)).unwrap_or_default();
        let help = if line.contains("${") {
            "inside { } or [ ], put a value with ${VAR} in quotes"
        } else if line.trim_end().ends_with(": -") {
            "put the dash in quotes, as in \"-\""
        } else if line.contains('\t') {
            "indent with spaces, not tabs"
        } else if line.contains('\u{a0}') || self.text.contains(":\u{a0}") {
            "the spec has a no-break space, as text copied from a web page may; type a plain one"
        } else if self.text.starts_with("```") {
            "remove the ``` lines around the spec"
        } else if line.contains('%') {
            "put a pattern in quotes, as in \"%d/%m/%Y\""
        } else if line.contains('*') {
            "put * in quotes, as in [\"*\"]"
        } else {
            "check the indentation, and put text that holds `: `, `#` or brackets in quotes"
        };
        Error::spec(Span { start, end: start }, format!("invalid YAML: {}", error.info())).with_help(help)
    }

    fn add_weight(&mut self, weight: usize, span: Span) -> Result<()> {
        self.weight += weight;
        if self.weight > MAX_WEIGHT {
            return Err(Error::spec(span, "aliases make the spec larger than 4 MiB").with_help("use fewer aliases"));
        }
        Ok(())
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node> {
        if depth > MAX_DEPTH {
            return Err(Error::spec(span, format!("the spec is nested more than {MAX_DEPTH} deep")));
        }
        let weight_before = self.weight;
        self.add_weight(depth + 1, span)?;
        let (content, anchor) = match event {
            Event::Alias(anchor) => {
                let found = self.anchors.get(&anchor).cloned();
                let (node, weight) = found.ok_or_else(|| Error::spec(span, "this alias is inside its own anchor"))?;
                self.add_weight(weight, span)?;
                return Ok(node);
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, _) if matches!(&*text, "" | "~" | "null") => {
                (Content::Null, anchor)
            }
            Event::Scalar(text, _, anchor, _) => {
                self.add_weight(text.len(), span)?;
                (Content::Text(text.into_owned()), anchor)
            }
            Event::SequenceStart(anchor, _) => (Content::List(self.items(depth + 1)?), anchor),
            Event::MappingStart(anchor, _) => (Content::Map(self.entries(depth + 1)?), anchor),
            _ => return Err(Error::spec(span, "invalid YAML: a value is missing")),
        };
        let node = Node { span, content };
        if anchor != 0 {
            let weight = self.weight - weight_before;
            self.add_weight(weight, span)?;
            self.anchors.insert(anchor, (node.clone(), weight));
        }
        Ok(node)
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Node>> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(items),
                (event, span) => items.push(self.node(event, span, depth)?),
            }
        }
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<(Name, Node)>> {
        let mut entries = Vec::<(Name, Node)>::new();
        let mut merged = Vec::new();
        loop {
            let key = match self.next()? {
                (Event::MappingEnd, _) => break,
                (Event::Scalar(text, ..), span) => Name { value: text.into_owned(), span },
                (_, span) => return Err(Error::spec(span, "a key must be plain text")),
            };
            self.add_weight(key.len(), key.span)?;
            let (event, span) = self.next()?;
            let mut value = self.node(event, span, depth)?;
            // A block starts on a later line, and an empty value nowhere: the key is the better place to point at.
            if value.span.start == value.span.end || matches!(value.content, Content::Null) {
                value.span = key.span;
            }
            match value.content {
                Content::Map(inherited) if key.value == "<<" => merged.extend(inherited),
                _ => entries.push((key, value)),
            }
        }
        let own: std::collections::HashSet<String> = entries.iter().map(|(key, _)| key.value.clone()).collect();
        entries.extend(merged.into_iter().filter(|(key, _)| !own.contains(&key.value)));
        Ok(entries)
    }
}
