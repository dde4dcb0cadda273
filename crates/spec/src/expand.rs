use tenon_core::{Error, Result};

pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Expands `${VAR}` and `${VAR:-default}` once; `$${` stands for `${`.
pub fn expand(text: &str, environment: Environment<'_>) -> Result<String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            rest = after;
            continue;
        }
        let malformed = || {
            Error::failed("`${` must be followed by a variable's name and `}`")
                .with_help("write ${NAME} or ${NAME:-default}, or $${ for the characters themselves")
        };
        let (inside, after) = after.split_once('}').ok_or_else(malformed)?;
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(malformed());
        }
        let value = match (environment(name), default) {
            (Some(value), None) => value,
            (value, Some(default)) => value.filter(|value| !value.is_empty()).unwrap_or_else(|| default.to_owned()),
            (None, None) => {
                return Err(Error::failed(format!("the environment variable {name} is not set"))
                    .with_help(format!("set it, or give a default with ${{{name}:-default}}")));
            }
        };
        expanded.extend([before, &value]);
        rest = after;
    }
    Ok(expanded + rest)
}
