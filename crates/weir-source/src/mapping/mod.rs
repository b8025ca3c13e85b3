//! Makes records of a message. It only moves values about: the contract alone reads them.

mod debezium;
mod picking;
#[cfg(test)]
mod tests;
mod tree;
mod written;

use chrono::{DateTime, SecondsFormat};
use weir_core::{clock, limits, text};
use weir_format::{Format, read_epoch};
use weir_stream::{Content, Message};

pub(crate) use self::picking::{Document, Part, Pick};
use self::tree::{Node, Step};
pub(crate) use self::tree::{quote, start_member};

const MOST_GROWTH: usize = 128;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Mapping {
    payload: Payload,
    /// For CSV with no header.
    columns: Vec<String>,
    delimiter: Option<u8>,
    records: Option<Vec<Step>>,
    fields: Vec<Field>,
    drops_rest: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Payload {
    #[default]
    Json,
    Csv,
    Text,
    Debezium,
}

#[derive(Debug, Clone, PartialEq)]
struct Field {
    name: String,
    origin: Origin,
    epoch_nanos: Option<i64>,
}

#[derive(Debug, Clone, PartialEq)]
enum Origin {
    Path(Path),
    /// One level, counted from the end if it is negative.
    Topic(Option<isize>),
    Header(String),
    /// As JSON.
    Constant(String),
    Key,
    Time,
    Received,
    /// The name or the index under which `records` has the record.
    ItemName,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Path {
    steps: Vec<Step>,
    is_from_top: bool,
}

pub(crate) struct Setting<'a> {
    pub received_at: i64,
    /// The stream's key, if that is one property.
    pub sole_key: Option<&'a str>,
    pub takes_deletes: bool,
}

/// Where one record comes from.
struct Place<'a> {
    message: &'a Message,
    top: &'a Node<'a>,
    record: &'a Node<'a>,
    is_delete: bool,
    name: Option<String>,
    received_at: i64,
}

impl Mapping {
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.name.as_str())
    }

    /// Gives a member of the payload the name of the field that takes it.
    pub fn rename(&self, member: &mut String) {
        let takes =
            |it: &&Field| matches!(&it.origin, Origin::Path(path) if path.steps == [Step::Member(member.clone())]);
        if let Some(field) = self.fields.iter().find(takes) {
            member.clone_from(&field.name);
        }
    }

    /// The error says why the message has no records.
    pub fn apply(&self, message: &Message, setting: &Setting) -> Result<Content, String> {
        let is_tombstone = message.is_delete && message.payload.is_empty();
        if *self == (Self { payload: Payload::Csv, ..Self::default() })
            && !message.is_delete
            && !message.payload.is_empty()
        {
            return Ok(Content::of_body(message.payload.clone(), Format::Csv, None));
        }
        let bytes = if is_tombstone { message.key.as_deref().unwrap_or_default() } else { &message.payload };
        let text = str::from_utf8(bytes).map_err(|_| "it is not text in UTF-8")?.trim_start_matches('\u{feff}');
        let tops = match self.payload {
            _ if is_tombstone => vec![key_as_record(text, setting.sole_key)?],
            Payload::Json | Payload::Debezium => Node::parse(text)?,
            Payload::Csv => self.csv_rows(text)?,
            Payload::Text => Vec::from_iter(Some(text.trim()).filter(|it| !it.is_empty()).map(Node::text)),
        };
        let mut out = String::with_capacity(text.len() + 32 * self.fields.len());
        for top in tops {
            let (top, row, is_delete) = match self.payload {
                Payload::Debezium if is_tombstone => (debezium::unwrapped(top)?, None, true),
                Payload::Debezium => debezium::event(top).map(|it| (it.envelope, Some(it.row), it.is_delete))?,
                _ => (top, None, message.is_delete),
            };
            if is_delete && !setting.takes_deletes {
                return Err("it is a deletion, and the stream's mode is not `upsert`".to_owned());
            }
            let (top, only) = (&top, row.as_ref().or(is_tombstone.then_some(&top)));
            for (name, record) in only.map_or_else(|| self.records_in(top), |only| Ok(vec![(None, only)]))? {
                let place = Place { message, top, record, is_delete, name, received_at: setting.received_at };
                self.write_record(&place, is_tombstone, &mut out)?;
                check_growth(out.len(), bytes.len() + message.topic.len())?;
            }
        }
        out.pop();
        Ok(Content::Mapped(out.into()))
    }

    fn csv_rows(&self, text: &str) -> Result<Vec<Node<'static>>, String> {
        let mut reader = csv::ReaderBuilder::new();
        reader.has_headers(false).flexible(true).delimiter(self.delimiter.unwrap_or(b','));
        let rows = reader.from_reader(text.as_bytes()).into_records().collect::<Result<Vec<_>, _>>();
        let mut rows = rows.map_err(|error| error.to_string())?.into_iter();
        let names = match self.columns.is_empty() {
            true if rows.len() == 1 => return Err("it has one line, which cannot be both header and row".to_owned()),
            true => rows.next().iter().flatten().map(str::to_owned).collect(),
            false => self.columns.clone(),
        };
        let record = |row: csv::StringRecord| {
            if row.len() != names.len() {
                return Err(format!("a line has {}, not {}", text::counted(row.len() as u64, "cell"), names.len()));
            }
            let cells = names.iter().zip(&row).filter(|(_, cell)| !cell.is_empty());
            Ok(Node::Object(cells.map(|(name, cell)| (name.clone(), Node::text(cell))).collect()))
        };
        rows.map(record).collect()
    }

    fn records_in<'a>(&self, top: &'a Node<'a>) -> Result<Vec<(Option<String>, &'a Node<'a>)>, String> {
        let is_named = self.fields.iter().any(|field| field.origin == Origin::ItemName);
        let by_index =
            |it: &Field| matches!(&it.origin, Origin::Path(path) if matches!(path.steps[..], [Step::Index(_), ..]));
        let holder = top.at(self.records.as_deref().unwrap_or_default());
        Ok(match holder.ok_or("it has nothing at the path of `records`")? {
            Node::Array(items) if self.records.is_some() || !self.fields.iter().any(by_index) => {
                items.iter().enumerate().map(|(index, item)| (is_named.then(|| index.to_string()), item)).collect()
            }
            Node::Object(members) if is_named => members.iter().map(|(name, it)| (Some(name.clone()), it)).collect(),
            one => vec![(None, one)],
        })
    }

    fn write_record(&self, place: &Place, is_tombstone: bool, out: &mut String) -> Result<(), String> {
        let is_top = std::ptr::eq(place.top, place.record);
        let paths =
            self.fields.iter().filter_map(|it| if let Origin::Path(path) = &it.origin { Some(path) } else { None });
        let taken: Vec<_> = paths.filter(|path| is_top || !path.is_from_top).map(|path| &path.steps[..]).collect();
        if !matches!(place.record, Node::Object(_)) && !taken.iter().any(|path| place.record.at(path).is_some()) {
            return Err("a record is not an object, and no field takes it; a bare value needs the path `.`".to_owned());
        }
        out.push('{');
        let mut written = Vec::new();
        for field in &self.fields {
            let Some(value) = field.value(place) else { continue };
            start_member(&field.name, out);
            value.write(out);
            written.push(field.name.as_str());
        }
        let is_free = |name: &str| !(written.contains(&name) || place.is_delete && name == "_op");
        if is_tombstone || !(self.drops_rest || place.record.is_used_up(&taken)) {
            place.record.write_members(&taken, &is_free, out);
        }
        if place.is_delete && !written.contains(&"_op") {
            start_member("_op", out);
            quote("delete", out);
        }
        out.push_str("}\n");
        Ok(())
    }
}

/// A few small messages must not fill the memory with what is made of them.
pub(crate) fn check_growth(made_bytes: usize, message_bytes: usize) -> Result<(), String> {
    let most = limits::BODY_BYTES.min(MOST_GROWTH * message_bytes + (16 << 10));
    if made_bytes > most {
        Err(format!("its records take more than {} bytes", text::grouped(most as u64)))
    } else {
        Ok(())
    }
}

fn key_as_record<'a>(key: &'a str, sole_key: Option<&str>) -> Result<Node<'a>, String> {
    let parsed = Node::parse(key).ok().filter(|values| values.len() == 1).and_then(|mut values| values.pop());
    match (parsed, sole_key) {
        (Some(record @ Node::Object(_)), _) => Ok(record),
        _ if key.is_empty() => Err("it is a deletion with no key".to_owned()),
        (parsed, Some(name)) => Ok(Node::Object(vec![(name.to_owned(), parsed.unwrap_or_else(|| Node::text(key)))])),
        (_, None) => Ok(Node::Object(Vec::new())),
    }
}

impl Field {
    fn value<'a>(&'a self, place: &'a Place<'a>) -> Option<Node<'a>> {
        let Place { message, top, record, name, received_at, .. } = place;
        let value = match &self.origin {
            Origin::Path(path) => if path.is_from_top { top } else { record }.at(&path.steps)?.clone(),
            Origin::Topic(None) => Node::text(&message.topic),
            Origin::Topic(Some(level @ 0..)) => Node::text(message.topic.split('/').nth(level.unsigned_abs())?),
            Origin::Topic(Some(level)) => Node::text(message.topic.rsplit('/').nth(level.unsigned_abs() - 1)?),
            Origin::Header(name) => Node::text(message.header(name)?),
            Origin::Constant(json) => Node::Leaf(json.into()),
            Origin::Key => Node::text(str::from_utf8(message.key.as_ref()?).ok()?),
            Origin::Time => Node::text(&clock::to_rfc3339(message.time?)),
            Origin::Received => Node::text(&clock::to_rfc3339(*received_at)),
            Origin::ItemName => Node::text(name.as_ref()?),
        };
        Some(match (&value, self.epoch_nanos) {
            (Node::Leaf(json), Some(unit)) if json != "null" && !json.contains(':') => {
                Node::text(&time_of(json.trim_matches('"'), unit))
            }
            _ => value,
        })
    }
}

/// A count that is no time becomes text that says why, so that the gate turns away its record alone, with that hint.
pub(crate) fn time_of(count: &str, unit_nanos: i64) -> String {
    match read_epoch(count, unit_nanos) {
        Ok(time) => {
            let nanos = chrono::Duration::nanoseconds(time.nanos.into());
            let time = DateTime::from_timestamp_micros(time.micros).unwrap_or_default() + nanos;
            time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
        }
        Err(problem) => format!("{count}, which {problem}"),
    }
}
