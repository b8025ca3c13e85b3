//! The reply to a push.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::{Context, Result};
use weir_quality::Reason;

use crate::Delivery;
use crate::columns::{REPLY, text_at};

/// A reply explains this many rejected rows, and names this many undeclared columns. Quarantine has them all.
const MOST_EXPLAINED: usize = 100;

/// What became of a request's records. The three counts add up to all that it held.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub accepted: u64,
    pub quarantined: u64,
    pub duplicates: u64,
    /// The reasons of the first 100 rejected rows.
    pub rejections: Vec<Rejection>,
    /// How many rows each rule rejected.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
    /// Of the accepted records, those that took the place of an earlier one.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub superseded: u64,
    /// Where a wide table's rows became several records each: the rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// Columns that the contract lacks. Their values are kept in `_extra`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undeclared: Vec<String>,
    /// This is the reply to an earlier request with the same idempotency key. Nothing was stored again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
    /// For a partner's request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Delivery>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rejection {
    /// Counts data rows from 1.
    pub row: u64,
    pub property: Option<String>,
    pub rule: String,
    pub value: Option<String>,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cause {
    pub property: Option<String>,
    pub rule: String,
    pub rows: u64,
}

impl Cause {
    pub fn add(causes: &mut Vec<Self>, property: &Option<String>, rule: &str, rows: u64) {
        match causes.iter_mut().find(|cause| cause.property == *property && cause.rule == rule) {
            Some(cause) => cause.rows += rows,
            None => causes.push(Self { property: property.clone(), rule: rule.to_owned(), rows }),
        }
    }
}

impl Receipt {
    pub(crate) fn stored(rows: &arrow::array::RecordBatch, row: usize) -> Result<Self> {
        serde_json::from_str(text_at(rows, REPLY, row).unwrap_or_default()).context("reading a receipt")
    }

    pub fn received(&self) -> u64 {
        self.accepted + self.quarantined + self.duplicates
    }
}

/// A receipt being drawn up.
#[derive(Debug, Clone, Default)]
pub(crate) struct Draft {
    pub receipt: Receipt,
    /// The request's data rows in the batches already counted.
    pub source_rows: u64,
    /// The latest time of a record that was accepted from a partner.
    pub newest: Option<i64>,
    explained: usize,
}

impl Draft {
    pub fn explain(&mut self, row: u64, reasons: &[Reason]) {
        reasons.iter().for_each(|reason| Cause::add(&mut self.receipt.causes, &reason.property, &reason.rule, 1));
        self.explained += 1;
        for Reason { property, rule, value, message } in
            reasons.iter().take_while(|_| self.explained <= MOST_EXPLAINED).cloned()
        {
            self.receipt.rejections.push(Rejection { row, property, rule, value, message });
        }
    }

    pub fn note_undeclared(&mut self, names: impl IntoIterator<Item = String>) {
        let known = &mut self.receipt.undeclared;
        for name in names {
            if known.len() < MOST_EXPLAINED && !known.contains(&name) {
                known.push(name);
            }
        }
    }

    pub fn finish(self) -> Receipt {
        Receipt { rows: Some(self.source_rows).filter(|rows| *rows != self.receipt.received()), ..self.receipt }
    }
}
