//! Records that were turned away, with all that is needed to read them again.

use arrow::array::{
    BinaryArray, Int64Array, RecordBatch, StringViewArray, StringViewBuilder, TimestampMicrosecondArray,
};
use bytes::Bytes;
use foldhash::HashSet;
use weir_core::{Context, Result};
use weir_format::{Chunk, Framing};
use weir_quality::{Key, LABEL_SEPARATOR, Reason, rule_label};
use weir_store::log::Lane;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::columns::*;
use crate::intake::{record_in, topic_in};
use crate::transaction::Transaction;

pub(crate) struct Refused {
    pub raw: Bytes,
    pub framing: Framing,
    pub reasons: Vec<Reason>,
    /// In its file or request, from 1.
    pub row: u64,
    /// Tells apart equal records that are each a record of their own, and not one sent again.
    pub copy: u64,
    pub arrival: i64,
    pub series: Option<String>,
    pub time: Option<i64>,
}

/// On a stream with no key, equal records in one request or file are so many events.
#[derive(Default)]
pub(crate) struct Seen(foldhash::HashMap<Bytes, u64>);

impl Seen {
    pub fn tell_apart(&mut self, refused: &mut [Refused], rows_before: u64, is_new_request: bool) {
        if is_new_request {
            self.0.clear();
        }
        for record in refused {
            let earlier = self.0.entry(record.raw.clone()).or_default();
            record.copy = rows_before + std::mem::replace(earlier, *earlier + 1);
        }
    }
}

/// Stands in for the reasons of a good record in an atomic request that failed.
pub(crate) fn atomic_reason() -> Reason {
    let message = "another record of its atomic request was rejected".to_owned();
    Reason { property: None, rule: "atomic".to_owned(), value: None, message }
}

impl Transaction<'_> {
    /// A record that is waiting in quarantine already is not stored again.
    pub async fn quarantine(&mut self, refused: Vec<Refused>, source: Option<&str>, group: Option<&str>) -> Result<()> {
        if refused.is_empty() {
            return Ok(());
        }
        self.prepare(Lane::Quarantine, std::iter::once(Key::untimed(0))).await?;
        crate::compute(refused.len() > 256, || {
            let (mut framings, mut last) =
                (StringViewBuilder::new().with_deduplicate_strings(), None::<(&Framing, u64, String)>);
            let (mut seen, mut kept) = (HashSet::default(), Vec::new());
            for record in &refused {
                if last.as_ref().is_none_or(|(framing, ..)| *framing != &record.framing) {
                    let text = serde_json::to_string(&record.framing).context("keeping a record's framing")?;
                    let seed = [&text, group.unwrap_or_default(), self.partner().unwrap_or_default()].concat();
                    last = Some((&record.framing, xxh3_64(seed.as_bytes()), text));
                }
                let Some((_, seed, text)) = &last else { continue };

                let digest = xxh3_128_with_seed(&record.raw, seed.wrapping_add(record.copy));
                let index = self.index(Lane::Quarantine);
                if seen.insert(digest)
                    && index.holder(Key::untimed(digest))?.is_none_or(|it| !index.is_live(it.position))
                {
                    framings.append_value(text);
                    kept.push((digest, record));
                }
            }
            let records = || kept.iter().map(|(_, record)| *record);
            let mut rows = Rows::default();
            rows.set(RAW, StringViewArray::from_iter_values(records().map(|it| String::from_utf8_lossy(&it.raw))));
            rows.set(
                RAW_BYTES,
                records().map(|it| str::from_utf8(&it.raw).is_err().then_some(&it.raw)).collect::<BinaryArray>(),
            );
            set_reasons(&mut rows, &records().map(|record| record.reasons.as_slice()).collect::<Vec<_>>());
            rows.set(SERIES, records().map(|record| record.series.as_deref()).collect::<StringViewArray>());
            rows.set(TIME, records().map(|it| it.time).collect::<TimestampMicrosecondArray>().with_timezone("UTC"));
            match records().any(|record| record.framing.message.is_some()) {
                true => {
                    rows.set(SOURCE, records().map(|it| topic_in(&it.framing).or(source)).collect::<StringViewArray>())
                }
                false => rows.set(SOURCE, repeated(source, kept.len())),
            }
            rows.set(ROW, Int64Array::from_iter_values(records().map(|record| record.row as i64)));
            rows.set(FRAMING, framings.finish());
            rows.set(GROUP, repeated(group, kept.len()));
            rows.set(PARTNER, repeated(self.partner(), kept.len()));
            rows.set(ARRIVAL, Int64Array::from_iter_values(records().map(|record| record.arrival)));
            rows.set(DIGEST, digests(kept.iter().map(|(digest, _)| *digest)));
            self.append(Lane::Quarantine, rows, std::iter::repeat_n(0, kept.len()))
        })
    }
}

pub(crate) fn reasons_text(reasons: &[Reason]) -> Option<String> {
    serde_json::to_string(reasons).ok()
}

/// All the reasons as JSON, and the first one's property and rule, to group by.
pub(crate) fn set_reasons(rows: &mut Rows, reasons: &[&[Reason]]) {
    rows.set(REASONS, reasons.iter().map(|reasons| reasons_text(reasons)).collect::<StringViewArray>());
    let label = |reason: &Reason| rule_label(reason.property.as_deref(), &reason.rule);
    let labels = |reasons: &&[Reason]| reasons.iter().map(label).collect::<Vec<_>>().join(LABEL_SEPARATOR);
    rows.set(RULES, StringViewArray::from_iter_values(reasons.iter().map(labels)));
    rows.set(PROPERTY, reasons.iter().map(|reasons| reasons.first()?.property.as_deref()).collect::<StringViewArray>());
    rows.set(RULE, reasons.iter().map(|reasons| Some(reasons.first()?.rule.as_str())).collect::<StringViewArray>());
}

pub(crate) fn framings(stored: &RecordBatch) -> Result<Vec<Framing>> {
    let mut framings: Vec<Framing> = Vec::with_capacity(stored.num_rows());
    for row in 0..stored.num_rows() {
        let text = text_at(stored, FRAMING, row);
        framings.push(match framings.last() {
            Some(same) if text == text_at(stored, FRAMING, row - 1) => same.clone(),
            _ => serde_json::from_str(text.unwrap_or("{}")).context("reading a record's framing")?,
        });
    }
    Ok(framings)
}

pub(crate) fn raw_at(stored: &RecordBatch, row: usize) -> &[u8] {
    bytes_at(stored, RAW_BYTES, row).or(text_at(stored, RAW, row).map(str::as_bytes)).unwrap_or_default()
}

/// Quarantined rows as chunks to decode, in order, each with the rows that it was made from.
pub(crate) fn chunks(stored: &RecordBatch, encoding: Option<&str>) -> Result<Vec<(RecordBatch, Chunk)>> {
    let framings = framings(stored)?;
    let original = |(row, framing)| (record_in(framing).map_or(raw_at(stored, row), str::as_bytes), framing);
    let originals: Vec<_> = framings.iter().enumerate().map(original).collect();
    let mut start = 0;
    let chunk = |run: &[(&[u8], &Framing)]| {
        start += run.len();
        Ok((stored.slice(start - run.len(), run.len()), Chunk::of_originals(run, encoding)?))
    };
    originals.chunk_by(|(_, a), (_, b)| a.csv == b.csv).map(chunk).collect()
}
