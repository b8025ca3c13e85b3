//! A stored record as Weir renders it: JSON with its members in the contract's order, read without losing a digit.

use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use weir_contract::{Object, Type};
use weir_core::{Context, Error, Result, text};

use crate::logical::write_separator;

#[derive(Clone, Copy)]
pub(crate) struct Rendered<'a>(pub &'a str);

impl<'a> Rendered<'a> {
    fn read<T: Deserialize<'a>>(self) -> Result<T> {
        serde_json::from_str(self.0).or_invalid("encoding a record")
    }

    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub fn members(self) -> Result<Vec<(String, Self)>> {
        Ok(self.read::<IndexMap<String, &RawValue>>()?.into_iter().map(|(name, it)| (name, Self(it.get()))).collect())
    }

    pub fn items(self) -> Result<Vec<Self>> {
        Ok(self.read::<Vec<&RawValue>>()?.into_iter().map(|it| Self(it.get())).collect())
    }

    pub fn text(self) -> Result<String> {
        if self.0.starts_with('"') { self.read() } else { Ok(self.0.to_owned()) }
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        BASE64_STANDARD.decode(self.text()?).or_invalid("encoding bytes")
    }

    pub fn parsed<T: FromStr>(self) -> Result<T> {
        self.text()?.parse().map_err(|_| self.misfit())
    }

    pub fn misfit(self) -> Error {
        Error::invalid(format!("the schema has no place for {}", text::clipped(self.0)))
    }

    fn write_plain(self, data_type: &Type, out: &mut String) -> Result<()> {
        let mut enclose = |ends: [char; 2], parts: Vec<(Option<String>, Self, &Type)>| {
            out.push(ends[0]);
            for (name, value, data_type) in parts {
                write_separator(name.as_deref(), out);
                value.write_plain(data_type, out)?;
            }
            out.push(ends[1]);
            Ok(())
        };
        match data_type {
            Type::Object(declared) if !self.is_null() => {
                let members = self.members()?.into_iter().zip(declared);
                enclose(['{', '}'], members.map(|((name, it), own)| (Some(name), it, &own.data_type)).collect())
            }
            Type::Map { value, .. } if !self.is_null() => enclose(
                ['{', '}'],
                self.members()?.into_iter().map(|it| (Some(it.0), it.1, &value.data_type)).collect(),
            ),
            Type::Array(item) if !self.is_null() => {
                enclose(['[', ']'], self.items()?.into_iter().map(|it| (None, it, &item.data_type)).collect())
            }
            Type::FreeObject => self.text().map(|json| out.push_str(&json)),
            _ => {
                out.push_str(self.0);
                Ok(())
            }
        }
    }
}

pub(crate) fn record_type(object: &Object) -> Type {
    Type::Object(object.properties.clone())
}

/// Gives a rendered record as its JSON Schema describes it, in which a free-form object is not a string.
pub fn plain_json(object: &Object) -> impl Fn(&str) -> Result<Vec<u8>> + Send + Sync + use<> {
    let record_type = record_type(object);
    move |record| {
        let mut out = String::new();
        Rendered(record).write_plain(&record_type, &mut out).map(|()| out.into_bytes())
    }
}
