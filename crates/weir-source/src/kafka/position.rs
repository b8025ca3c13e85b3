//! How far a topic has been read.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use weir_core::{Context, Error, Result};

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Start {
    #[default]
    Earliest,
    Latest,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    cluster: Option<String>,
    /// Of each partition's next message.
    pub offsets: Vec<i64>,
}

impl Position {
    /// Moves into what each partition holds now, and says where that skips or repeats anything.
    pub fn settle(&mut self, cluster: Option<String>, held: &[Range<i64>], start: Start) -> Vec<String> {
        let mut notes = Vec::new();
        let first_time = self.offsets.is_empty();
        if !first_time && (cluster != self.cluster || held.len() < self.offsets.len()) {
            notes.push("this is not the topic that was read before, so it is read from its start".to_owned());
            self.offsets.clear();
        }
        let offset = |(partition, held): (usize, &Range<i64>)| match self.offsets.get(partition).copied() {
            None if first_time && start == Start::Latest => held.end,
            None => held.start,
            Some(offset) if offset < held.start => {
                let last = held.start - 1;
                notes.push(format!(
                    "offsets {offset} to {last} of partition {partition} were removed before they were read"
                ));
                held.start
            }
            Some(offset) if offset > held.end => {
                notes.push(format!(
                    "partition {partition} now ends before offset {offset}, so it is read from its start"
                ));
                held.start
            }
            Some(offset) => offset,
        };
        *self = Self { cluster, offsets: held.iter().enumerate().map(offset).collect() };
        notes
    }

    pub fn pass(&mut self, partition: i32, next: i64) {
        if let Some(offset) = self.offsets.get_mut(partition as usize) {
            *offset = next.max(*offset);
        }
    }

    pub fn list(&self, topic: &str) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (offset, partition) in self.offsets.iter().zip(0..) {
            list.add_partition_offset(topic, partition, Offset::Offset(*offset))?;
        }
        Ok(list)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde_json::json!(self).fmt(f)
    }
}

impl FromStr for Position {
    type Err = Error;

    fn from_str(cursor: &str) -> Result<Self> {
        serde_json::from_str(cursor).context("reading a source's cursor")
    }
}
