//! Translates a Wizzie Enricher set-up into a spec.

mod query;

use std::path::{Path, PathBuf};

use serde_json::Value;
use tenon_core::{Context, Error, ErrorKind, Result, suggest};
use tenon_spec::read_text;

use self::query::{Join, Query};

const PREAMBLE: &str = "\
# Imported from Enricher. Stop Enricher before the first run: `groupId` carries on where it stopped.
# Tenon differs on purpose in two ways:
# - A message with a null key, or without its BY field, is a miss. Enricher drops the first, and joins
#   the second on its old key.
# - A resend carries the original message to the topic that it came from.
";
const PACKAGES: [&str; 2] = ["io.wizzie.ks.enricher.enrichment.join.impl.", "io.wizzie.enricher.enrichment.join.impl."];

/// Returns the spec's text. The plan is the one that the config names, unless it is given.
pub fn import_enricher(config_path: &Path, plan_path: Option<&Path>) -> Result<String> {
    let import = || {
        let config = read_json(config_path)?;
        let plan_path = plan_path.map_or_else(|| named_plan(&config, config_path), |path| Ok(path.to_owned()))?;
        translate(&config, &read_json(&plan_path)?)
    };
    import().map_err(|problems| problems.with_kind(ErrorKind::Spec))
}

fn read_json(path: &Path) -> Result<Value> {
    serde_json::from_str(&read_text(path)?).map_err(Error::failed).within(path.display())
}

fn named_plan(config: &Value, config_path: &Path) -> Result<PathBuf> {
    let named = ["file.bootstraper.path", "file.bootstrapper.path"].iter().find_map(|key| config[key].as_str());
    let named = named.ok_or_else(|| {
        Error::failed("the config names no plan file").with_help("save the plan as JSON, and pass it with --plan")
    })?;
    let beside_config = config_path.with_file_name("").join(named);
    Ok(if beside_config.exists() { beside_config } else { named.into() })
}

/// YAML reads a JSON string as it is.
fn quoted(text: &str) -> String {
    Value::from(text.replace("${", "$${")).to_string()
}

fn list(names: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(names.into_iter().map(|name| quoted(&name))).join(", "))
}

/// A setting that is a list, or text with commas.
fn items(setting: &Value) -> Vec<&str> {
    let texts =
        setting.as_array().map_or(std::slice::from_ref(setting), Vec::as_slice).iter().filter_map(Value::as_str);
    texts.flat_map(|text| text.split(',')).map(str::trim).filter(|item| !item.is_empty()).collect()
}

struct Translator<'a> {
    uri: String,
    /// What `multi.id` puts before the names of topics.
    prefix: String,
    global_topics: Vec<&'a str>,
    joiners: &'a [Value],
}

fn translate(config: &Value, plan: &Value) -> Result<String> {
    let missing = |key| {
        Error::failed(format!("the config has no `{key}`"))
            .with_help("give Enricher's config, and its plan with --plan")
    };
    let application =
        config["application.id"].as_str().filter(|id| !id.is_empty()).ok_or_else(|| missing("application.id"))?;
    let brokers = Some(items(&config["bootstrap.servers"]))
        .filter(|brokers| !brokers.is_empty())
        .ok_or_else(|| missing("bootstrap.servers"))?;
    let queries = plan["queries"].as_object().filter(|queries| !queries.is_empty());
    let queries = queries.ok_or_else(|| Error::failed("the plan has no `queries`"))?;
    let translator = Translator {
        uri: quoted(&format!(
            "kafka://{}",
            Vec::from_iter(brokers.iter().filter_map(|broker| broker.rsplit("://").next())).join(",")
        )),
        prefix: if config["multi.id"] == true || config["multi.id"] == "true" {
            format!("{application}_")
        } else {
            String::new()
        },
        global_topics: items(&config["global.topics"]),
        joiners: plan["joiners"].as_array().map_or(&[], Vec::as_slice),
    };

    let tables = queries.iter().map(|(name, text)| {
        let table = query::parse(text.as_str().unwrap_or_default()).and_then(|query| translator.table(&query));
        table.map(|table| format!("  # {}\n{table}", quoted(name))).within(format_args!("query `{name}`"))
    });
    Error::all(tables.clone().filter_map(Result::err))?;

    let is_secured = config.as_object().is_some_and(|config| config.contains_key("security.protocol"));
    let security =
        if is_secured { "# TLS and SASL were not carried over: add `properties` beside each `uri`.\n" } else { "" };
    let name = quoted(application);
    let group = quoted(&format!("{application}_enricher"));
    let uri = &translator.uri;
    Ok(format!(
        "{PREAMBLE}{security}pipeline: {name}\nsource:\n  kind: kafka\n  uri: {uri}\n  groupId: {group}\n\
         sink:\n  type: kafka\n  uri: {uri}\ntables:\n{}",
        String::from_iter(tables.flatten())
    ))
}

impl Translator<'_> {
    fn input(&self, topic: &str) -> String {
        if self.global_topics.contains(&topic) { topic.to_owned() } else { format!("{}{topic}", self.prefix) }
    }

    fn table(&self, query: &Query) -> Result<String> {
        let mut lines = vec![
            format!("  - source: {}", list(query.inputs.iter().map(|topic| self.input(topic)))),
            format!("    target: {}", quoted(&format!("{}{}", self.prefix, query.output))),
        ];
        lines.extend(query.fields.clone().map(|fields| format!("    columnFilter: {}", list(fields))));
        lines.extend((!query.joins.is_empty()).then(|| "    enrich:".to_owned()));
        for (number, join) in query.joins.iter().enumerate() {
            let is_repeat = query.joins[..number].iter().any(|earlier| earlier.topic == join.topic);
            let name = if is_repeat { format!("{} ({})", join.topic, number + 1) } else { join.topic.clone() };
            lines.push(format!("      - table: {}", quoted(&name)));
            lines.extend(self.step(join)?.into_iter().map(|line| format!("        {line}")));
        }
        Ok(lines.join("\n") + "\n")
    }

    fn step(&self, join: &Join) -> Result<Vec<String>> {
        let (merge, on_miss) = self.behaviour(&join.joiner)?;
        let mut lines = vec![
            format!("name: {}", quoted(&join.joiner)),
            format!("source: {{uri: {}, topic: {}}}", self.uri, quoted(&self.input(&join.topic))),
        ];
        lines.extend(
            join.by.iter().flat_map(|field| [format!("on: {{{}: $key}}", quoted(field)), "rekey: true".to_owned()]),
        );
        lines.extend(join.fields.clone().map(|fields| format!("select: {}", list(fields))));
        lines.extend(["joinType: left".to_owned(), format!("merge: {merge}")]);
        lines.extend(on_miss.map(|on_miss| format!("onMiss: {on_miss}")));
        Ok(lines)
    }

    /// A joiner's `merge` and `onMiss`.
    fn behaviour(&self, name: &str) -> Result<(&'static str, Option<&'static str>)> {
        let joiner = self.joiners.iter().find(|joiner| joiner["name"] == name).ok_or_else(|| {
            Error::failed(format!("the plan has no joiner `{name}`"))
                .with_help(suggest(name, self.joiners.iter().filter_map(|joiner| joiner["name"].as_str())))
        })?;
        let class = joiner["className"].as_str().unwrap_or_default();
        let known = PACKAGES.iter().find_map(|package| class.strip_prefix(package)).and_then(|rest| {
            let (kind, class) = rest.split_once('.').unwrap_or(("", rest));
            let merges = [("StreamPreferredJoiner", "stream"), ("TablePreferredJoiner", "table")];
            let kinds = [
                ("", None),
                ("queryable", Some("{notify: true}")),
                ("queryableback", Some("{notify: true, retry: resend}")),
            ];
            Some((merges.iter().find(|merge| merge.0 == class)?.1, kinds.iter().find(|known| known.0 == kind)?.1))
        });
        known.ok_or_else(|| {
            Error::failed(format!("the joiner `{name}` has the custom class {class}, which Tenon cannot run"))
                .with_help("use one of Enricher's own six joiners")
        })
    }
}
