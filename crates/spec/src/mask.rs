//! Hides secrets in the lines that diagnostics quote. It works on the text, since the spec may not parse,
//! and errs toward hiding too much. Every byte keeps its offset.

use std::ops::Range;

pub fn mask(text: &str) -> String {
    let mut masked = Vec::with_capacity(text.len());
    // The indentation of a secret key, whose value may go on below it.
    let mut open_secret = None;
    for line in text.split_inclusive('\n') {
        let content = line.trim_end();
        let indentation = content.len() - content.trim_start().len();
        open_secret = open_secret.filter(|&key| content.is_empty() || indentation > key);
        let mut hidden = passwords_in_uris(content);
        if open_secret.is_some() {
            hidden.push(indentation..content.len());
        } else if let Some((key, value)) = secret_value(content) {
            hidden.push(value..content.len());
            open_secret = Some(key);
        }
        let start = masked.len();
        masked.extend_from_slice(line.as_bytes());
        hidden.retain(|range| !content.get(range.clone()).is_some_and(is_variable));
        hidden.into_iter().for_each(|range| masked[start..][range].fill(b'*'));
    }
    String::from_utf8_lossy(&masked).into_owned()
}

/// With no default, which could be the secret.
fn is_variable(value: &str) -> bool {
    let name = value.trim().strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_'))
}

/// From the colon after the user to the last `@` before the next URI.
fn passwords_in_uris(line: &str) -> Vec<Range<usize>> {
    let schemes: Vec<usize> = line.match_indices("://").map(|(at, _)| at + 3).collect();
    let password = |start: usize, end: usize| {
        let login = &line[start..start + line[start..end].rfind('@')?];
        Some(start + login.find(':')? + 1..start + login.len())
    };
    if schemes.is_empty() {
        // A URI that lacks its scheme still has a password.
        let start = line.find(": ").map_or(0, |colon| colon + 2);
        return password(start, line.len()).into_iter().collect();
    }
    let ends = schemes.iter().skip(1).copied().chain([line.len()]);
    schemes.iter().zip(ends).filter_map(|(&start, end)| password(start, end)).collect()
}

/// Where the first secret key starts, and where its value does.
fn secret_value(line: &str) -> Option<(usize, usize)> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let mut start = 0;
    let indentation = line.len() - line.trim_start().len();
    for word in line.split(|c| !is_word(c)) {
        let end = start + word.len();
        // A run of quotes or spaces is a run of empty words, and each would scan the rest of it.
        if !word.is_empty() {
            let after = line[end..].trim_start_matches(['"', '\'']);
            if (after.starts_with([':', '=']) || start <= indentation) && is_secret_key(word) {
                return Some((start, line.len() - after.trim_start_matches([':', '=', ' ']).len()));
            }
        }
        start = end + line[end..].chars().next().map_or(0, char::len_utf8);
    }
    None
}

fn is_secret_key(key: &str) -> bool {
    let key = key.to_lowercase().replace(['_', '-', '.'], "");
    let near =
        |word: &str, edits| key.len().abs_diff(word.len()) <= edits && strsim::damerau_levenshtein(&key, word) <= edits;
    let named = [
        "secret",
        "pass",
        "pwd",
        "token",
        "credential",
        "accesskey",
        "apikey",
        "authorization",
        "ssekey",
        "keypem",
        "jaas",
        "oauthbearerconfig",
    ];
    key.len() < 100 && (named.iter().any(|word| key.contains(word)) || near("clientsecret", 3) || near("token", 1))
}
