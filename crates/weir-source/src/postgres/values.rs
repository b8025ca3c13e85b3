//! PostgreSQL's text for a value, as the JSON that a contract reads.

use std::collections::HashMap;
use std::sync::Arc;

use weir_contract::Object;
use weir_core::Result;
use weir_format::property_finder;
use weir_registry::logical::{write_bytes, write_separator, write_text};

use super::wire::{Connection, text_at};

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Text,
    Number,
    Money,
    Boolean,
    Bytes,
    Json,
}

#[derive(Clone)]
pub(super) struct Field {
    pub name: Arc<str>,
    pub is_key: bool,
    kind: Kind,
    is_array: bool,
}

/// Output functions name the kind of a type, or of its items, even behind a domain.
const FIND_KINDS: &str = "select t.oid, t.typoutput, coalesce(item.typoutput::text, '') from pg_type t \
    left join pg_type base on base.oid = t.typbasetype \
    left join pg_type item on item.oid = coalesce(base.typelem, t.typelem) and item.typdelim = ',' where t.oid in";

/// `columns` are names and types. A type that has been dropped since is text.
pub(super) async fn fields(queries: &mut Connection, columns: &[(&str, u32)], object: &Object) -> Result<Vec<Field>> {
    let ids: Vec<_> = columns.iter().map(|(_, type_id)| type_id.to_string()).collect();
    let mut kinds = HashMap::new();
    for row in queries.query(&format!("{FIND_KINDS} (0, {})", ids.join(", "))).await? {
        let (own, item) = (text_at(&row, 1)?, text_at(&row, 2)?);
        let is_array = own == "array_out" && !item.is_empty();
        let kind = match if is_array { item } else { own } {
            "int2out" | "int4out" | "int8out" | "float4out" | "float8out" | "numeric_out" | "oidout" => Kind::Number,
            "cash_out" => Kind::Money,
            "boolout" => Kind::Boolean,
            "byteaout" => Kind::Bytes,
            "json_out" | "jsonb_out" => Kind::Json,
            _ => Kind::Text,
        };
        kinds.insert(text_at(&row, 0)?.to_owned(), (kind, is_array));
    }
    let find = property_finder(&object.properties);
    let field = |((name, _), id): (&(&str, u32), &String)| {
        let (kind, is_array) = kinds.get(id).copied().unwrap_or_default();
        let is_key = find(name).is_some_and(|property| object.key.contains(&property));
        Field { name: (*name).into(), is_key, kind, is_array }
    };
    Ok(columns.iter().zip(&ids).map(field).collect())
}

/// The members are names with JSON.
pub(super) fn object<'a>(members: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>) -> String {
    let mut out = String::from("{");
    for (name, json) in members {
        write_separator(Some(name), &mut out);
        out.push_str(json.as_ref());
    }
    out + "}"
}

impl Field {
    pub fn json(&self, text: &[u8]) -> String {
        let (text, mut out) = (String::from_utf8_lossy(text), String::with_capacity(text.len() + 2));
        if self.is_array {
            self.write_array(&text, &mut out)
        } else {
            self.write(&text, &mut out)
        }
        out
    }

    fn write(&self, text: &str, out: &mut String) {
        match self.kind {
            Kind::Boolean => out.push_str(if text == "t" { "true" } else { "false" }),
            // `NaN` and `Infinity` are text.
            Kind::Number if text.ends_with(|c: char| c.is_ascii_digit()) => out.push_str(text),
            Kind::Money => out.extend(text.chars().filter(|c| !"$,".contains(*c))),
            Kind::Json => out.push_str(text),
            Kind::Bytes => write_bytes(&hex::decode(text.trim_start_matches("\\x")).unwrap_or_default(), out),
            Kind::Number | Kind::Text => write_text(text, out),
        }
    }

    /// From `{1,NULL,"a \"b\""}`, which bounds such as `[0:2]=` may come before.
    fn write_array(&self, text: &str, out: &mut String) {
        let mut chars = text.chars().skip_while(|c| *c != '{').peekable();
        while let Some(first) = chars.next() {
            let mut item = String::new();
            match first {
                '{' => out.push('['),
                '}' => out.push(']'),
                ',' => out.push(','),
                '"' => {
                    while let Some(c) = chars.next().filter(|c| *c != '"') {
                        item.extend(if c == '\\' { chars.next() } else { Some(c) });
                    }
                    self.write(&item, out);
                }
                _ => {
                    item.extend(
                        [first].into_iter().chain(std::iter::from_fn(|| chars.next_if(|c| !",}".contains(*c)))),
                    );
                    if item == "NULL" { out.push_str("null") } else { self.write(&item, out) }
                }
            }
        }
    }
}
