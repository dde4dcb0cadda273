//! A query that widens a table with the tables that its foreign keys lead to.

use std::collections::{HashSet, VecDeque};

use tenon_core::{Context, Directory, Link, Result, TableName};

/// Each is held in memory, and a first query should be one that a person can read.
const MOST_JOINS: usize = 8;

/// A table in the query, whose foreign keys have yet to be followed.
struct Joined {
    alias: String,
    /// The tables that lead to it, and itself. A key that leads back to one is not followed.
    path: Vec<TableName>,
    links: Vec<Link>,
}

/// Takes the name, or else the first of `name2`, `name3` and so on that is free.
fn claim(name: &str, taken: &mut HashSet<String>) -> String {
    let mut candidates = (1..).map(|number| if number == 1 { name.to_owned() } else { format!("{name}{number}") });
    candidates.find(|candidate| taken.insert(candidate.to_lowercase())).unwrap_or_default()
}

/// One letter is never a reserved word.
fn initial(name: &str) -> String {
    name.chars().find(char::is_ascii_alphabetic).unwrap_or('t').to_ascii_lowercase().to_string()
}

/// `customer` for `customer_id`, and else the parent's name.
fn role(link: &Link) -> String {
    let [only] = &link.columns[..] else { return link.parent[1].clone() };
    let stem = ["_id", "_ID", "Id", "_code", "_key"].iter().find_map(|suffix| only.strip_suffix(suffix));
    stem.filter(|stem| !stem.is_empty()).unwrap_or(&link.parent[1]).to_owned()
}

pub fn along_foreign_keys(directory: &mut dyn Directory, table: &TableName) -> Result<String> {
    let outline = directory.outline(table).within(table.join("."))?;
    let mut aliases = HashSet::new();
    let mut outputs: HashSet<_> = outline.columns.iter().map(|name| name.to_lowercase()).collect();
    let alias = claim(&initial(&table[1]), &mut aliases);
    let mut selected = vec![format!("{alias}.*")];
    let mut from = vec![format!("FROM {} {alias}", spell_table(directory, table))];
    let mut pending = VecDeque::from([Joined { alias, path: vec![table.clone()], links: outline.links }]);
    while let Some(child) = pending.pop_front() {
        for link in child.links.iter().filter(|link| !child.path.contains(&link.parent)) {
            let parent = directory.outline(&link.parent).within(link.parent.join("."))?;
            // Only a table with a primary key can be followed.
            if from.len() > MOST_JOINS || parent.primary_key.is_empty() {
                continue;
            }
            let role = role(link);
            let alias = claim(&initial(&role), &mut aliases);
            let pairs = link.referenced.iter().zip(&link.columns).map(|(theirs, own)| {
                format!("{alias}.{} = {}.{}", spell(directory, theirs), child.alias, spell(directory, own))
            });
            let condition = Vec::from_iter(pairs).join(" AND ");
            from.push(format!("LEFT JOIN {} {alias} ON {condition}", spell_table(directory, &link.parent)));
            for column in parent.columns.iter().filter(|column| !link.referenced.contains(column)) {
                let output = claim(&format!("{role}_{column}"), &mut outputs);
                selected.push(format!("{alias}.{} AS {}", spell(directory, column), spell(directory, &output)));
            }
            let path = [&child.path[..], std::slice::from_ref(&link.parent)].concat();
            pending.push_back(Joined { alias, path, links: parent.links });
        }
    }
    Ok(format!("SELECT {}\n{}", selected.join(",\n       "), from.join("\n")))
}

/// A reserved word needs no quotes after a dot.
fn spell(directory: &dyn Directory, name: &str) -> String {
    let is_bare = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    if is_bare { name.to_owned() } else { directory.quote(name) }
}

fn spell_table(directory: &dyn Directory, [namespace, name]: &TableName) -> String {
    format!("{}.{}", spell(directory, namespace), spell(directory, name))
}
