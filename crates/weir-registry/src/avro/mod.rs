//! Avro schemas.

mod decode;
mod encode;
mod resolution;

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use weir_core::{Error, Result, text};

pub(crate) use self::decode::read_long;
pub(crate) use self::resolution::obstacles;
use crate::logical::Logical;
use crate::schema::json_of;

pub(crate) struct Schema {
    root: Node,
    named: Vec<Named>,
}

#[derive(Debug)]
enum Node {
    Null,
    Boolean,
    Int(Option<Logical>),
    Long(Option<Logical>),
    Float,
    Double,
    Bytes(Option<Logical>),
    String,
    Array(Box<Node>),
    Map(Box<Node>),
    Union(Vec<Node>),
    /// By its place in `Schema::named`, since a record may hold itself.
    Named(usize),
}

struct Named {
    full_name: String,
    aliases: Vec<String>,
    shape: Shape,
}

enum Shape {
    Record(Vec<Field>),
    Enum { symbols: Vec<String>, has_default: bool },
    Fixed(usize, Option<Logical>),
}

struct Field {
    name: String,
    aliases: Vec<String>,
    node: Node,
    has_default: bool,
}

#[derive(Default)]
struct Parser {
    named: Vec<Named>,
    places: HashMap<String, usize>,
}

impl Schema {
    pub fn parse(text: &str, referenced: &[(&str, &str)]) -> Result<Self> {
        let mut parser = Parser::default();
        for (name, text) in referenced {
            parser.node(&json_of(text)?, "").map_err(|error| error.within(name))?;
        }
        Ok(Self { root: parser.node(&json_of(text)?, "")?, named: parser.named })
    }

    pub fn name(&self) -> &str {
        label(&self.root, &self.named)
    }
}

fn label<'a>(node: &Node, named: &'a [Named]) -> &'a str {
    match node {
        Node::Null => "null",
        Node::Boolean => "boolean",
        Node::Int(_) => "int",
        Node::Long(_) => "long",
        Node::Float => "float",
        Node::Double => "double",
        Node::Bytes(_) => "bytes",
        Node::String => "string",
        Node::Array(_) => "array",
        Node::Map(_) => "map",
        Node::Union(_) => "union",
        Node::Named(place) => &named[*place].full_name,
    }
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

fn checked_name(name: &Value) -> Result<&str> {
    let is_name = |name: &&str| {
        name.split('.').all(|part| {
            part.starts_with(|c: char| !c.is_ascii_digit()) && part.chars().all(|c| c.is_alphanumeric() || c == '_')
        })
    };
    name.as_str().filter(is_name).ok_or_else(|| Error::invalid(format!("{} is not a name", shown(name))))
}

fn shown(value: &Value) -> String {
    text::clipped(&value.to_string())
}

fn distinct<'a>(what: &str, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    let repeated = names.into_iter().find(|name| !seen.insert(*name));
    repeated.map_or(Ok(()), |name| Err(Error::invalid(format!("the {what} `{}` is there twice", text::clipped(name)))))
}

/// As the specification says, one that is not known leaves the plain type.
fn logical(schema: &Value) -> Option<Logical> {
    match schema["logicalType"].as_str().or(schema["connect.name"].as_str())? {
        "decimal" => Some(Logical::Decimal {
            precision: schema["precision"].as_i64()?,
            scale: schema["scale"].as_i64().unwrap_or(0),
        }),
        name => Logical::named(name),
    }
}

impl Parser {
    fn node(&mut self, schema: &Value, namespace: &str) -> Result<Node> {
        let part =
            |name: &str| schema.get(name).ok_or_else(|| Error::invalid(format!("{} has no `{name}`", shown(schema))));
        let type_name = match schema {
            Value::String(name) => name,
            Value::Array(branches) => return self.union(branches, namespace),
            _ => match part("type")? {
                Value::String(name) => name,
                inner => return self.node(inner, namespace),
            },
        };
        Ok(match type_name.as_str() {
            "null" => Node::Null,
            "boolean" => Node::Boolean,
            "int" => Node::Int(logical(schema)),
            "long" => Node::Long(logical(schema)),
            "float" => Node::Float,
            "double" => Node::Double,
            "bytes" => Node::Bytes(logical(schema)),
            "string" => Node::String,
            "array" => Node::Array(Box::new(self.node(part("items")?, namespace)?)),
            "map" => Node::Map(Box::new(self.node(part("values")?, namespace)?)),
            "record" | "error" | "enum" | "fixed" if schema.is_object() => self.define(type_name, schema, namespace)?,
            name => {
                let place = self.places.get(&format!("{namespace}.{name}")).or(self.places.get(name));
                Node::Named(*place.ok_or_else(|| Error::invalid(format!("`{}` is not a type", text::clipped(name))))?)
            }
        })
    }

    fn union(&mut self, branches: &[Value], namespace: &str) -> Result<Node> {
        let branches = branches.iter().map(|branch| self.node(branch, namespace)).collect::<Result<Vec<_>>>()?;
        if branches.iter().any(|branch| matches!(branch, Node::Union(_))) {
            return Err(Error::invalid("a union cannot hold another"));
        }
        distinct("branch", branches.iter().map(|branch| label(branch, &self.named)))?;
        Ok(Node::Union(branches))
    }

    fn define(&mut self, type_name: &str, schema: &Value, namespace: &str) -> Result<Node> {
        let name = checked_name(&schema["name"])?;
        let (namespace, name) =
            name.rsplit_once('.').unwrap_or((schema["namespace"].as_str().unwrap_or(namespace), name));
        let full_name = if namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") };
        let place = self.named.len();
        if self.places.insert(full_name.clone(), place).is_some() {
            return Err(Error::invalid(format!("`{}` is defined twice", text::clipped(&full_name))));
        }
        self.named.push(Named { full_name, aliases: texts(&schema["aliases"]), shape: Shape::Record(Vec::new()) });
        let lacks = |part: &str| Error::invalid(format!("`{}` has no `{part}`", text::clipped(name)));
        self.named[place].shape = match type_name {
            "fixed" => Shape::Fixed(schema["size"].as_u64().ok_or_else(|| lacks("size"))? as usize, logical(schema)),
            "enum" => {
                let listed = schema["symbols"].as_array().ok_or_else(|| lacks("symbols"))?;
                distinct("symbol", listed.iter().map(checked_name).collect::<Result<Vec<_>>>()?)?;
                Shape::Enum { symbols: texts(&schema["symbols"]), has_default: schema["default"].is_string() }
            }
            _ => {
                let listed = schema["fields"].as_array().ok_or_else(|| lacks("fields"))?;
                let fields = listed.iter().map(|field| self.field(field, namespace)).collect::<Result<Vec<_>>>()?;
                distinct("field", fields.iter().map(|field| field.name.as_str()))?;
                Shape::Record(fields)
            }
        };
        Ok(Node::Named(place))
    }

    fn field(&mut self, field: &Value, namespace: &str) -> Result<Field> {
        let name = checked_name(&field["name"])?;
        Ok(Field {
            name: name.to_owned(),
            aliases: texts(&field["aliases"]),
            node: self.node(&field["type"], namespace).map_err(|error| error.within(text::clipped(name)))?,
            has_default: field.get("default").is_some(),
        })
    }
}
