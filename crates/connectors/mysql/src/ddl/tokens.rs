//! A statement as keywords, names and literals.

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Word(String),
    /// In backticks, or in double quotes, which are a name or a string by `sql_mode`.
    Quoted(String),
    Literal(String),
    Symbol(char),
}

/// The `sql_mode` of the session that ran a statement.
#[derive(Clone, Copy, Debug, Default)]
pub struct SqlMode(pub u64);

impl SqlMode {
    pub fn real_is_float(self) -> bool {
        self.0 & 1 != 0
    }

    /// Names have none, and under ANSI_QUOTES double quotes make a name.
    fn has_backslash_escapes(self, quote: char) -> bool {
        self.0 & 1 << 20 == 0 && (quote == '\'' || (quote == '"' && self.0 & 4 == 0))
    }

    /// Whether a value that does not fit fails the statement.
    pub fn is_strict(self) -> bool {
        self.0 & 3 << 21 != 0
    }
}

impl Token {
    pub fn is(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword))
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Word(text) | Self::Quoted(text) | Self::Literal(text) => Some(text),
            Self::Symbol(_) => None,
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.text().filter(|_| !matches!(self, Self::Literal(_)))
    }
}

/// The tokens that have not been read yet.
#[derive(Clone, Copy)]
pub struct Tokens<'a>(pub &'a [Token]);

impl<'a> Tokens<'a> {
    pub fn starts(self, keywords: &str) -> bool {
        keywords.split(' ').enumerate().all(|(at, keyword)| self.0.get(at).is_some_and(|token| token.is(keyword)))
    }

    /// Passes the first of these that comes next. Each is one or more keywords, and `|` parts them.
    pub fn eat(&mut self, alternatives: &str) -> bool {
        let found = alternatives.split('|').find(|keywords| self.starts(keywords));
        found.inspect(|keywords| self.0 = &self.0[keywords.split(' ').count()..]).is_some()
    }

    pub fn eat_symbol(&mut self, symbol: char) -> bool {
        self.0.first() == Some(&Token::Symbol(symbol)) && self.0.split_off_first().is_some()
    }

    pub fn name(&mut self) -> Option<&'a str> {
        self.0.split_off_first()?.name()
    }

    /// With its database, which is `default` unless it is named.
    pub fn table_name(&mut self, default: &'a str) -> Option<(&'a str, &'a str)> {
        let first = self.name()?;
        if self.eat_symbol('.') { Some((first, self.name()?)) } else { Some((default, first)) }
    }

    /// What stands in the brackets that come next.
    pub fn brackets(&mut self) -> Option<Self> {
        let mut depth = 0;
        let end = self.0.iter().position(|token| {
            depth += nesting(token);
            depth <= 0
        });
        let (inside, rest) = self.0.split_at(end.filter(|&end| end > 0)? + 1);
        self.0 = rest;
        Some(Self(&inside[1..inside.len() - 1]))
    }

    /// Passes one token, or a pair of brackets with all that is in them.
    pub fn skip(&mut self) {
        if self.brackets().is_none() {
            self.0.split_off_first();
        }
    }

    /// Splits at the commas outside brackets.
    pub fn list(self) -> impl Iterator<Item = Self> {
        let mut depth = 0;
        let items = self.0.split(move |token| {
            depth += nesting(token);
            depth == 0 && *token == Token::Symbol(',')
        });
        items.map(Self)
    }

    /// The tokens before the first of these that is outside brackets, and those from there on.
    pub fn split_before(self, alternatives: &str) -> (Self, Self) {
        let mut rest = self;
        while !rest.0.is_empty() && !{ rest }.eat(alternatives) {
            rest.skip();
        }
        (Self(&self.0[..self.0.len() - rest.0.len()]), rest)
    }
}

fn nesting(token: &Token) -> i64 {
    i64::from(*token == Token::Symbol('(')) - i64::from(*token == Token::Symbol(')'))
}

pub fn tokenize(mut sql: &str, mode: SqlMode) -> Vec<Token> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii();
    let after = |sql: &'_ str, end: &str| sql.find(end).map_or(sql.len(), |at| at + end.len());
    let mut tokens = Vec::new();
    while let Some(first) = sql.chars().next() {
        let length = match sql.as_bytes() {
            // The server runs what stands in such a comment. One that it skipped is logged as a plain comment.
            [b'/', b'*', b'!', version @ ..] | [b'/', b'*', b'M', b'!', version @ ..] => {
                sql.len() - version.len() + version.iter().take_while(|byte| byte.is_ascii_digit()).count()
            }
            [b'*', b'/', ..] => 2,
            [b'/', b'*', ..] => 2 + after(&sql[2..], "*/"),
            [b'#', ..] | [b'-', b'-', ..=b' ', ..] => after(sql, "\n"),
            [..=b' ', ..] => 1,
            [b'`' | b'"' | b'\'', ..] => {
                let (text, length) = quoted(sql, first, mode.has_backslash_escapes(first));
                tokens.push(if first == '\'' { Token::Literal(text) } else { Token::Quoted(text) });
                length
            }
            _ if is_word(first) => {
                let length = sql.find(|c| !is_word(c)).unwrap_or(sql.len());
                tokens.push(Token::Word(sql[..length].to_owned()));
                length
            }
            _ => {
                tokens.push(Token::Symbol(first));
                1
            }
        };
        sql = &sql[length..];
    }
    tokens
}

fn quoted(sql: &str, quote: char, has_escapes: bool) -> (String, usize) {
    let mut text = String::new();
    let mut characters = sql.char_indices().skip(1).peekable();
    while let Some((at, c)) = characters.next() {
        if c == quote && characters.next_if(|(_, next)| *next == quote).is_none() {
            return (text, at + 1);
        }
        match characters.next_if(|_| c == '\\' && has_escapes).map(|(_, escaped)| escaped) {
            None => text.push(c),
            Some(wildcard @ ('%' | '_')) => text.extend([c, wildcard]),
            Some(escaped) => text.push("0bnrtZ".find(escaped).map_or(escaped, |at| b"\0\x08\n\r\t\x1a"[at].into())),
        }
    }
    (text, sql.len())
}
