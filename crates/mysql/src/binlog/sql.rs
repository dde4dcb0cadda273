//! Just enough of MySQL's syntax to find the keywords and names of a logged statement.

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Word(String),
    /// In backticks, or in double quotes, which ANSI_QUOTES makes a name.
    Quoted(String),
    Literal,
    Symbol(char),
}

impl Token {
    pub fn is(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword))
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Word(name) | Self::Quoted(name) => Some(name),
            _ => None,
        }
    }
}

pub fn tokenize(mut sql: &str) -> Vec<Token> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii();
    let after = |sql: &'_ str, end: &str| sql.find(end).map_or(sql.len(), |at| at + end.len());
    let mut tokens = Vec::new();
    while let Some(first) = sql.chars().next() {
        let length = match sql.as_bytes() {
            // The server runs what stands in such a comment.
            [b'/', b'*', b'!', version @ ..] => 3 + version.iter().take_while(|byte| byte.is_ascii_digit()).count(),
            [b'*', b'/', ..] => 2,
            [b'/', b'*', ..] => 2 + after(&sql[2..], "*/"),
            [b'#', ..] | [b'-', b'-', ..=b' ', ..] => after(sql, "\n"),
            [..=b' ', ..] => 1,
            [b'`' | b'"' | b'\'', ..] => {
                let (text, length) = quoted(sql, first);
                tokens.push(if first == '\'' { Token::Literal } else { Token::Quoted(text) });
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

fn quoted(sql: &str, quote: char) -> (String, usize) {
    let (mut text, mut characters) = (String::new(), sql.char_indices().skip(1).peekable());
    while let Some((at, c)) = characters.next() {
        if c == quote && characters.next_if(|(_, next)| *next == quote).is_none() {
            return (text, at + 1);
        }
        text.extend(if c == '\\' && quote != '`' { characters.next().map(|(_, escaped)| escaped) } else { Some(c) });
    }
    (text, sql.len())
}
