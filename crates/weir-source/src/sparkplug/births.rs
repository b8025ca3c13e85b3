//! What a birth says of a node's or a device's metrics, and the readings that follow from it.

use std::collections::BTreeMap;

use serde_json::json;
use weir_core::{clock, text};

use super::payload::{Held, Metric, Payload, time, type_name, value_of};
use crate::Message;
use crate::mapping::check_growth;
use crate::reading::{Reading, Value};

/// A long name before many short members must not multiply without end.
const MOST_NAME_BYTES: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Birth {
    aliases: BTreeMap<u64, String>,
    /// By whole name, each with its unit.
    types: BTreeMap<String, (u32, Option<String>)>,
}

/// A template's members are named after it, with `/` between.
fn whole_name(within: &str, name: &str) -> Result<String, String> {
    match within.len() + name.len() {
        ..MOST_NAME_BYTES if within.is_empty() => Ok(name.to_owned()),
        ..MOST_NAME_BYTES => Ok(format!("{within}/{name}")),
        _ => Err(format!("a metric's name is longer than {MOST_NAME_BYTES} bytes")),
    }
}

/// Those by which a host drives the session.
fn is_control(name: &str) -> bool {
    name == "bdSeq" || name.starts_with("Node Control/") || name.starts_with("Device Control/")
}

impl Birth {
    pub fn of(payload: &Payload) -> Result<Self, String> {
        let mut birth = Self::default();
        birth.add("", &payload.metrics).map(|()| birth)
    }

    fn add(&mut self, within: &str, metrics: &[Metric]) -> Result<(), String> {
        for metric in metrics {
            let name = metric.name.as_deref().filter(|it| !it.is_empty()).ok_or("a birth's metric has no name")?;
            let name = whole_name(within, name)?;
            if let Some(alias) = metric.alias
                && self.aliases.insert(alias, name.clone()).is_some_and(|other| other != name)
            {
                return Err(format!("the birth gives the alias {alias} to two metrics"));
            }
            match &metric.value {
                Some(Held::Template(template)) if template.is_definition => {}
                Some(Held::Template(template)) => self.add(&name, &template.metrics)?,
                _ => {
                    _ = self
                        .types
                        .insert(name, (metric.datatype, metric.property("engUnit").and_then(|it| it.text.clone())))
                }
            }
        }
        Ok(())
    }

    /// The same for two births by which any message reads alike.
    pub fn digest(&self) -> String {
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(json!([self.aliases, self.types]).to_string().as_bytes()))
    }

    /// For its entity.
    pub fn metrics(&self) -> serde_json::Value {
        let described = |(name, (datatype, unit)): (&String, &(u32, Option<String>))| {
            let mut metric = json!({"name": name, "dataType": type_name(*datatype)});
            unit.iter().for_each(|unit| metric["unit"] = unit.as_str().into());
            metric
        };
        self.types.iter().filter(|(name, _)| !is_control(name)).map(described).collect()
    }
}

/// One message's readings.
pub(super) struct Reader<'a> {
    birth: Option<&'a Birth>,
    device: &'a str,
    topic: &'a str,
    readings: Vec<Message>,
    bytes: usize,
    message_bytes: usize,
}

impl<'a> Reader<'a> {
    /// All of them, or why there are none.
    pub fn read(
        payload: &Payload,
        birth: Option<&'a Birth>,
        (device, topic): (&'a str, &'a str),
        received_at: i64,
    ) -> Result<Vec<Message>, String> {
        let mut reader = Self {
            birth,
            device,
            topic,
            readings: Vec::new(),
            bytes: 0,
            message_bytes: prost::Message::encoded_len(payload) + topic.len(),
        };
        let sent_at = payload.timestamp.map_or_else(|| clock::to_rfc3339(received_at), time);
        reader.add("", &payload.metrics, (&sent_at, None)).map(|()| reader.readings)
    }

    /// A member has the time and the quality of its template, unless it has its own.
    fn add(
        &mut self,
        within: &str,
        metrics: &[Metric],
        outer: (&str, Option<&(&'static str, String)>),
    ) -> Result<(), String> {
        for metric in metrics.iter().filter(|metric| !metric.is_transient) {
            let name = match (metric.name.as_deref().filter(|name| !name.is_empty()), metric.alias) {
                (Some(name), _) => whole_name(within, name)?,
                (None, Some(alias)) => (self.birth.and_then(|birth| birth.aliases.get(&alias)).cloned())
                    .ok_or_else(|| format!("no birth is known that gives the alias {alias}"))?,
                (None, None) => return Err("a metric has neither name nor alias".to_owned()),
            };
            let time = metric.timestamp.map_or_else(|| outer.0.to_owned(), time);
            let quality = if metric.property("Quality").is_some() { metric.quality() } else { outer.1.cloned() };
            let born_as = || self.birth?.types.get(&name).map(|(datatype, _)| *datatype);
            let datatype = Some(metric.datatype).filter(|datatype| *datatype != 0).or_else(born_as).unwrap_or(0);
            let value = match metric.value.as_ref().filter(|_| !metric.is_null) {
                _ if is_control(&name) => continue,
                Some(Held::Template(template)) if template.is_definition => continue,
                Some(Held::Template(template)) => {
                    self.add(&name, &template.metrics, (&time, quality.as_ref()))?;
                    continue;
                }
                Some(held) => match value_of(held, datatype) {
                    Ok(value) => value,
                    // A birth may yet give the type.
                    Err(why) if datatype == 0 => return Err(format!("`{}` {why}", text::clipped(&name))),
                    Err(why) => Value::Faulty(format!("the metric {why}")),
                },
                None => Value::Null,
            };
            let reading = Reading { device: self.device, metric: &name, time, value, quality }.into_message(self.topic);
            self.bytes += reading.payload.len() + self.topic.len();
            check_growth(self.bytes, self.message_bytes)?;
            self.readings.push(reading);
        }
        Ok(())
    }
}
