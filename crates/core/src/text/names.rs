/// The places of the names that are `wanted`: exactly, or else but for case, or else but for the marks between words.
pub fn find_name<'a>(names: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Vec<usize> {
    let spellings: [fn(&str) -> String; 3] = [str::to_owned, str::to_lowercase, |name| {
        name.to_lowercase().replace(|c: char| c.is_whitespace() || c == '_' || c == '-', "")
    }];
    let places = |spell: fn(&str) -> String| {
        let wanted = spell(wanted);
        Vec::from_iter(names.clone().enumerate().filter(|(_, name)| spell(name) == wanted).map(|(at, _)| at))
    };
    spellings.into_iter().map(places).find(|places| !places.is_empty()).unwrap_or_default()
}
