//! Reads a file's `mapping`.

use weir_contract::yaml::{self, Node, Value};
use weir_core::{Error, Result, text};

use super::tree::{Step, quote};
use super::{Field, Mapping, Origin, Path, Payload};

const KEYS: [&str; 6] = ["format", "columns", "delimiter", "records", "fields", "rest"];
const ORIGINS: [&str; 6] = ["path", "topic", "header", "constant", "message", "item"];

fn entries(node: &Node) -> Result<Vec<(&str, &Node)>> {
    match &node.value {
        Value::Map(entries) => Ok(entries.iter().map(|(key, it)| (key.text().unwrap_or_default(), it)).collect()),
        _ => Err(Error::invalid("write names, each with a value")),
    }
}

fn scalar(node: &Node) -> Result<&str> {
    node.text().ok_or_else(|| Error::invalid("write one value"))
}

fn unknown<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Error {
    Error::invalid(format!("`{}` is not known", text::clipped(word))).hint(text::suggest(word, choices))
}

fn choice<T: Clone>(node: &Node, choices: &[(&str, T)]) -> Result<T> {
    let word = scalar(node)?;
    let found = choices.iter().find(|(name, _)| *name == word);
    found.map(|(_, it)| it.clone()).ok_or_else(|| unknown(word, choices.iter().map(|(name, _)| *name)))
}

impl Mapping {
    pub fn in_file(text: &str) -> Result<Self> {
        let root = yaml::parse(text).map_err(|fault| Error::invalid(fault.message))?;
        let mut mapping = Self::default();
        for (key, node) in root.get("mapping").map_or(Ok(Vec::new()), entries)? {
            mapping.set(key, node).map_err(|error| error.within(key))?;
        }
        match mapping.payload {
            Payload::Text if !mapping.fields.iter().any(|it| it.origin == Origin::Path(Path::default())) => {
                Err(Error::invalid("no field takes the text").hint("give one the path `.`, as in `fields: {value: .}`"))
            }
            Payload::Debezium if mapping.records.is_some() => {
                Err(Error::invalid("a Debezium event has one row, so `records` has no place"))
            }
            Payload::Json | Payload::Text | Payload::Debezium
                if !mapping.columns.is_empty() || mapping.delimiter.is_some() =>
            {
                Err(Error::invalid("`columns` and `delimiter` need `format: csv`"))
            }
            _ => Ok(mapping),
        }
    }

    fn set(&mut self, key: &str, node: &Node) -> Result<()> {
        match (key, &node.value) {
            ("format", _) => {
                self.payload = choice(
                    node,
                    &[
                        ("json", Payload::Json),
                        ("csv", Payload::Csv),
                        ("text", Payload::Text),
                        ("debezium", Payload::Debezium),
                    ],
                )?;
            }
            ("columns", Value::List(names)) => {
                self.columns = names.iter().map(|it| scalar(it).map(str::to_owned)).collect::<Result<_>>()?;
            }
            ("columns", _) => return Err(Error::invalid("write a list of names")),
            ("delimiter", _) => match scalar(node)?.as_bytes() {
                [delimiter] => self.delimiter = Some(*delimiter),
                _ => return Err(Error::invalid("write one ASCII character")),
            },
            ("records", _) => self.records = Some(Path::parse(scalar(node)?)?.steps),
            ("rest", _) => self.drops_rest = choice(node, &[("keep", false), ("drop", true)])?,
            ("fields", _) => {
                let field = |(name, node): (&str, &Node)| Field::read(name, node).map_err(|error| error.within(name));
                self.fields = entries(node)?.into_iter().map(field).collect::<Result<_>>()?;
            }
            _ => return Err(unknown(key, KEYS)),
        }
        Ok(())
    }
}

impl Field {
    fn read(name: &str, node: &Node) -> Result<Self> {
        let (mut origins, mut epoch_nanos) = (Vec::new(), None);
        for (key, node) in if node.text().is_some() { vec![("path", node)] } else { entries(node)? } {
            origins.push(match key {
                "epoch" => {
                    epoch_nanos =
                        Some(choice(node, &[("s", 1_000_000_000), ("ms", 1_000_000), ("us", 1000), ("ns", 1)])?);
                    continue;
                }
                "path" => Origin::Path(Path::parse(scalar(node)?)?),
                "topic" if scalar(node)? == "all" => Origin::Topic(None),
                "topic" => Origin::Topic(Some(scalar(node)?.parse().map_err(|_| {
                    Error::invalid("write the number of a level, or `all`")
                        .hint("0 is the first level, and -1 the last")
                })?)),
                "header" => Origin::Header(scalar(node)?.to_owned()),
                // As text, which the contract reads as its type, so that `00417` keeps its zeros.
                "constant" => {
                    let mut json = String::new();
                    quote(scalar(node)?, &mut json);
                    Origin::Constant(json)
                }
                "message" => {
                    choice(node, &[("key", Origin::Key), ("time", Origin::Time), ("received", Origin::Received)])?
                }
                "item" => choice(node, &[("name", Origin::ItemName)])?,
                _ => return Err(unknown(key, ORIGINS.into_iter().chain(["epoch"]))),
            });
        }
        match origins.pop().filter(|_| origins.is_empty()) {
            Some(origin) => Ok(Self { name: name.to_owned(), origin, epoch_nanos }),
            None => Err(Error::invalid(format!("give exactly one of {}", ORIGINS.join(", ")))),
        }
    }
}

impl Path {
    /// `a.b[0].c`, `["a.b"]`, `.` for the whole, and `$.a` from the top of the message.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let faulty = || {
            Error::invalid(format!("`{}` is not a path", text::clipped(text)))
                .hint("write it like `data.values[0].v`, `$.device`, `[\"odd.name\"]`, or `.` for the whole")
        };
        let from_top = text.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        let (mut rest, mut steps) = (if text == "." { "" } else { from_top.unwrap_or(text) }, Vec::new());
        while !rest.is_empty() {
            let (step, after) = if let Some(quoted) = rest.strip_prefix("[\"") {
                quoted.split_once("\"]").map(|(name, after)| (Step::Member(name.to_owned()), after))
            } else if let Some(index) = rest.strip_prefix('[') {
                index.split_once(']').and_then(|(index, after)| Some((Step::Index(index.parse().ok()?), after)))
            } else {
                let name = rest.strip_prefix('.').unwrap_or(rest);
                let (name, after) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
                (!name.is_empty()).then(|| (Step::Member(name.to_owned()), after))
            }
            .ok_or_else(faulty)?;
            steps.push(step);
            rest = after;
        }
        if text.is_empty() { Err(faulty()) } else { Ok(Self { steps, is_from_top: from_top.is_some() }) }
    }
}
