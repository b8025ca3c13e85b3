//! What a contract says, in the terms that the rest of Weir uses.

use std::collections::BTreeMap;
use std::fmt;

use weir_core::{Error, ErrorKind, Result, text};

use crate::variables::Variables;
use crate::{Document, Notation, Pattern, Rule, Settings, Span};

/// Columns that Weir adds to records. A contract cannot declare them.
pub const RESERVED_NAMES: [&str; 13] = [
    "_extra",
    "_warnings",
    "_partition",
    "_offset",
    "_ingested_at",
    "_contract",
    "_producer",
    "_op",
    "_supersedes",
    "_reason",
    "_arrival",
    "_nanos",
    "_row",
];

#[derive(Debug, Clone, Default)]
pub struct Contract {
    pub id: String,
    pub name: Option<String>,
    pub version: String,
    pub description: Option<String>,
    /// The team's name, or else its first member.
    pub owner: Option<String>,
    pub objects: Vec<Object>,
    pub servers: Vec<Server>,
    pub document: Document,
    /// The variables that the document used, with the values that they had.
    pub variables: Variables,
}

/// One schema object: a file's table, or a stream.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Object {
    pub name: String,
    pub id: Option<String>,
    pub physical_name: Option<String>,
    pub description: Option<String>,
    pub properties: Vec<Property>,
    /// Indexes into `properties`, in key order.
    pub key: Vec<usize>,
    /// The `quality` entries, relationships and service levels of the object and of all its properties.
    pub rules: Vec<Rule>,
    pub settings: Settings,
    pub at: Span,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Property {
    /// Empty for an array's items and a map's keys and values.
    pub name: String,
    pub id: Option<String>,
    /// The name in the data, where it differs.
    pub physical_name: Option<String>,
    pub description: Option<String>,
    pub classification: Option<String>,
    pub data_type: Type,
    pub required: bool,
    pub unique: bool,
    pub limits: Limits,
    pub notation: Notation,
    pub unit: Option<String>,
    /// The attribute that it is copied from, after the relationships that lead there from the object's `context`.
    pub context: Option<String>,
    /// In a bound stream, it holds the ids of other entities.
    pub is_relationship: bool,
    /// In place of the object's `learn`.
    pub learn: Option<Vec<crate::Sensor>>,
    /// An earlier name, whose stored values this property takes over.
    pub formerly: Option<String>,
    pub at: Span,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Type {
    #[default]
    String,
    Integer(IntegerFormat),
    /// Always kept in 64 bits; `single` only limits the range.
    Number {
        single: bool,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Boolean,
    Date,
    Time,
    Timestamp,
    Binary,
    Object(Vec<Property>),
    Array(Box<Property>),
    Map {
        key: Box<Property>,
        value: Box<Property>,
    },
    /// An object with no declared properties, kept as JSON text.
    FreeObject,
    /// No declared type: any value, kept as text.
    Any,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IntegerFormat {
    pub signed: bool,
    pub bits: u8,
}

/// A value as the contract spells it. It is read by the same code that reads the data.
#[derive(Debug, Clone, PartialEq)]
pub struct Literal {
    pub text: String,
    pub at: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Bound {
    pub value: Literal,
    pub exclusive: bool,
}

/// `logicalTypeOptions` and `enum`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Limits {
    pub minimum: Option<Bound>,
    pub maximum: Option<Bound>,
    pub multiple_of: Option<Literal>,
    /// Characters of a string, items of an array, members of an object or map.
    pub min_size: Option<u64>,
    pub max_size: Option<u64>,
    pub pattern: Option<Pattern>,
    /// A string's `format`, such as `email`.
    pub format: Option<Literal>,
    pub allowed: Option<Vec<Literal>>,
    pub unique_items: bool,
    /// Members that a free-form object must have.
    pub required_members: Vec<String>,
}

/// Where data lives. Its values may still hold `${VARIABLE}` references.
#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    pub name: String,
    pub kind: String,
    pub values: BTreeMap<String, String>,
}

impl Contract {
    pub fn object(&self, name: &str) -> Result<&Object> {
        self.objects.iter().find(|object| object.name == name).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("{} has no schema object `{name}`", self.document.name))
                .hint(text::suggest(name, self.objects.iter().map(|object| object.name.as_str())))
        })
    }

    /// The first number in the version: 2 for `v2.1.0`.
    pub fn major_version(&self) -> Option<u64> {
        self.version.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
    }
}

impl Object {
    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.properties.iter().position(|property| property.name == name)
    }

    /// The timestamp that the settings name as the time, or else the first in the key.
    pub fn event_time(&self) -> Option<&str> {
        let mut candidates = self.settings.time.as_deref().into_iter().chain(self.key_names());
        candidates.find(|name| self.index_of(name).is_some_and(|it| self.properties[it].data_type == Type::Timestamp))
    }

    /// The property that says when a record is from: its event time, or a date that the settings name.
    pub fn time_column(&self) -> Option<usize> {
        self.index_of(self.settings.time.as_deref().or(self.event_time())?)
    }

    /// The properties that tell series apart: those that the settings name, and the rest of a key that has the time.
    pub fn series_columns(&self) -> Vec<usize> {
        let mut columns: Vec<_> = self.settings.series.iter().filter_map(|name| self.index_of(name)).collect();
        if let Some(time) = self.time_column().filter(|time| self.key.contains(time)) {
            let rest: Vec<_> = self.key.iter().filter(|part| **part != time && !columns.contains(part)).collect();
            columns.extend(rest);
        }
        columns
    }

    /// Every other object that its rules and settings read.
    pub fn references(&self) -> impl Iterator<Item = &crate::Reference> {
        let of_rules = self.rules.iter().filter_map(|rule| match &rule.check {
            crate::Check::ForeignKey { to, .. } | crate::Check::Reconcile { with: to } => Some(to),
            _ => None,
        });
        of_rules.chain(&self.settings.watch.master_data)
    }

    pub fn key_names(&self) -> Vec<&str> {
        self.key.iter().map(|index| self.properties[*index].name.as_str()).collect()
    }

    /// Every property, nested ones after their parent, with its path: `a`, `a.b`, `a[]`, `a[].b`, `a.value`.
    pub fn paths(&self) -> Vec<(String, &Property)> {
        fn walk<'a>(path: String, property: &'a Property, found: &mut Vec<(String, &'a Property)>) {
            found.push((path.clone(), property));
            property.children(&path).into_iter().for_each(|(path, child)| walk(path, child, found));
        }
        let mut found = Vec::new();
        self.properties.iter().for_each(|property| walk(property.name.clone(), property, &mut found));
        found
    }
}

impl Property {
    pub fn new(name: impl Into<String>, data_type: Type) -> Self {
        Self { name: name.into(), data_type, ..Self::default() }
    }

    /// The properties directly inside this one, which has the path `path`, with their paths.
    pub fn children(&self, path: &str) -> Vec<(String, &Property)> {
        match &self.data_type {
            Type::Object(members) => members.iter().map(|member| (format!("{path}.{}", member.name), member)).collect(),
            Type::Array(item) => vec![(format!("{path}[]"), item)],
            Type::Map { key, value } => vec![(format!("{path}.key"), key), (format!("{path}.value"), value)],
            _ => Vec::new(),
        }
    }

    /// Whether values must stay out of reports: any classification but an open one, here or further in.
    pub fn is_sensitive(&self) -> bool {
        const OPEN: [&str; 5] = ["public", "internal", "open", "unclassified", "none"];
        self.classification.as_ref().is_some_and(|label| !OPEN.contains(&label.to_lowercase().as_str()))
            || self.children("").iter().any(|(_, child)| child.is_sensitive())
    }
}

impl IntegerFormat {
    pub const I64: Self = Self { signed: true, bits: 64 };

    /// 128-bit integers are kept as 38-digit decimals, the widest that Delta Lake has.
    pub fn range(self) -> (i128, i128) {
        const WIDEST: i128 = 10_i128.pow(38) - 1;
        match (self.signed, self.bits) {
            (true, 128) => (-WIDEST, WIDEST),
            (false, 128) => (0, WIDEST),
            (true, bits) => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
            (false, bits) => (0, (1 << bits) - 1),
        }
    }
}

impl fmt::Display for IntegerFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.signed { 'i' } else { 'u' }, self.bits)
    }
}

impl Type {
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Object(_) | Self::Array(_) | Self::Map { .. })
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self, Self::Integer(_) | Self::Number { .. } | Self::Decimal { .. })
    }

    pub fn is_temporal(&self) -> bool {
        matches!(self, Self::Date | Self::Time | Self::Timestamp)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Integer(IntegerFormat::I64) => "integer",
            Self::Integer(format) => return write!(f, "integer ({format})"),
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::Number { single: true } => "number (f32)",
            Self::Number { single: false } => "number",
            Self::String => "string",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::Binary => "binary",
            Self::Object(_) | Self::FreeObject => "object",
            Self::Array(_) => "array",
            Self::Map { .. } => "map",
            Self::Any => "any",
        })
    }
}
