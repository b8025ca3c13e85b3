//! One page: its records, and how far it brings the feed.

use std::cmp::Ordering;

use foldhash::HashMap;
use serde::Deserialize;
use url::Url;
use weir_core::{Context, Error, Result, clock};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::client::{Fault, with_parameter};
use super::paging::{Page, Paging, Place};
use super::{Feed, Progress};
use crate::mapping::{Document, Part, Pick};
use crate::{Batch, Inlet, Message, as_pushed};

/// A record from further in the future would make the feed skip all until then.
const MOST_AHEAD_MICROS: i64 = 300 * clock::MICROS_PER_SECOND;

const EPOCH_UNITS: [i64; 4] = [1_000_000_000, 1_000_000, 1000, 1];
const YEAR_2001_MICROS: i64 = 978_307_200_000_000;

/// The setting `cursor`: how a round asks only for what is new.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Since {
    parameter: String,
    /// In a record, where the greatest value counts, or from `$`, where the last page's does.
    from: Pick,
    /// For the first round.
    start: Option<serde_json::Value>,
}

/// As numbers or as times if both are, and else as text.
fn compare(a: &str, b: &str) -> Ordering {
    let whole = || Some(a.parse::<i128>().ok()?.cmp(&b.parse().ok()?));
    let fractional = || a.parse::<f64>().ok()?.partial_cmp(&b.parse().ok()?);
    let times = || Some(clock::from_rfc3339(a)?.cmp(&clock::from_rfc3339(b)?)).filter(|order| order.is_ne());
    whole().or_else(fractional).or_else(times).unwrap_or_else(|| a.cmp(b))
}

fn as_epoch(value: &str, unit_nanos: i64) -> Option<i64> {
    weir_format::read_epoch(value, unit_nanos).ok().map(|time| time.micros).filter(|it| *it > YEAR_2001_MICROS)
}

fn is_ahead(value: &str, epoch_unit: Option<i64>) -> bool {
    // A time with no zone may be of a clock that is ahead, so only its day is heeded.
    let by_day = || clock::from_rfc3339(&format!("{}T00:00:00+14:00", value.get(..10)?.replace('/', "-")));
    let time = clock::from_rfc3339(value).or_else(|| as_epoch(value, epoch_unit?)).or_else(by_day);
    time.is_some_and(|time| time > clock::now_micros() + MOST_AHEAD_MICROS)
}

impl Since {
    fn after(&self, newest: Option<String>, top: Part, records: &[Part]) -> Option<String> {
        if self.from.is_from_top() {
            return top.text_at(&self.from).or(newest);
        }
        let values: Vec<_> = records.iter().filter_map(|record| record.text_at(&self.from)).collect();
        // Numbers are taken for times only beside one that is a past time in the same unit.
        let is_past = |value: &String, unit| as_epoch(value, unit).is_some_and(|it| it <= clock::now_micros());
        let unit = EPOCH_UNITS.into_iter().find(|unit| values.iter().chain(&newest).any(|it| is_past(it, *unit)));
        values.into_iter().filter(|it| !is_ahead(it, unit)).chain(newest).max_by(|a, b| compare(a, b))
    }
}

impl Feed {
    fn url_at(&self, Progress { place, since, .. }: &Progress) -> Result<Url> {
        let cursor = self.settings.cursor.as_ref().and_then(|cursor| {
            let start = || cursor.start.as_ref().map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned));
            Some((cursor.parameter.as_str(), since.clone().or_else(start)?))
        });
        let page = match place {
            Some(Place::Link(link)) => return Url::parse(link).context("reading the cursor"),
            Some(Place::Parameter(name, value)) => Some((name.as_str(), value.clone())),
            None => {
                self.settings.paging.as_ref().and_then(|it| it.count_at(None)).map(|(name, it)| (name, it.to_string()))
            }
        };
        Ok(cursor
            .into_iter()
            .chain(page)
            .fold(self.url.clone(), |url, (name, value)| with_parameter(url, name, Some(&value))))
    }

    fn needs_json(&self) -> bool {
        let settings = &self.settings;
        settings.records.is_some()
            || settings.cursor.is_some()
            || settings.paging.as_ref().is_some_and(Paging::needs_json)
    }

    fn items<'a>(&self, top: Part<'a>) -> Result<Vec<Part<'a>>, String> {
        let is_counted = self.settings.paging.as_ref().is_some_and(|it| it.count_at(None).is_some());
        match &self.settings.records {
            Some(path) => {
                top.items_at(path).ok_or_else(|| "the answer has nothing at the path of `records`".to_owned())
            }
            None if is_counted && !top.is_array() => Err("the answer is not an array; set `records`".to_owned()),
            None => Ok(top.items_at(&Pick::default()).unwrap_or_default()),
        }
    }

    /// For a page whose place does not matter.
    pub(super) fn records(&self, page: &Message, batch: &mut Batch) -> Result<(), String> {
        if self.needs_json() {
            let document = Document::parse(&page.payload)?;
            self.items(document.top())?.into_iter().for_each(|it| batch.message(Message::new("", it.json())));
        } else if page.header("content-type").is_some_and(|it| it.starts_with("text/html"))
            && !page.payload.starts_with(b"{")
            && !page.payload.starts_with(b"[")
        {
            return Err("the answer is a web page".to_owned());
        } else if batch.is_mapped() {
            batch.message(page.clone());
        } else {
            batch.add(as_pushed(page.clone()));
        }
        Ok(())
    }

    /// Fills the batch, and gives the progress to commit with it.
    pub(super) async fn page(&self, inlet: &Inlet, progress: &Progress, batch: &mut Batch) -> Result<Progress, Fault> {
        let (paging, place) = (self.settings.paging.as_ref(), progress.place.as_ref());
        let mut next = Progress { place: None, last_page: None, not_before: None, ..progress.clone() };
        let (url, answer) = match self.client.get(self.url_at(progress)?).await {
            Err(fault)
                if fault.is_not_found && place.is_some() && paging.is_some_and(|it| it.count_at(place).is_some()) =>
            {
                return Ok(next.ended());
            }
            outcome => outcome?,
        };
        let content_type = answer.headers().get("content-type").and_then(|it| it.to_str().ok());
        let headers = Vec::from_iter(content_type.map(|it| ("content-type".to_owned(), it.to_owned())));
        let message = Message { headers, ..Message::new("", self.client.redact(answer.body().clone())) };
        let unreadable = |why: String| Fault {
            is_refusal: true,
            unreadable: Some(message.clone().into()),
            ..Error::invalid(why).into()
        };
        // An error that passed for the last page would move the cursor past the rest.
        let is_numbered = paging.is_some_and(|it| it.count_at(None).is_some());
        let hollow = || Fault { is_refusal: true, ..Error::invalid("a further page came with nothing in it").into() };
        if place.is_some() && message.payload.is_empty() && answer.status() != http::StatusCode::NO_CONTENT {
            return Err(hollow());
        }
        let is_parsed = self.needs_json() && !message.payload.is_empty();
        let document = is_parsed.then(|| Document::parse(answer.body())).transpose().map_err(unreadable)?;
        let mut content = None;
        if let Some(top) = document.as_ref().map(Document::top) {
            let records = self.items(top).map_err(unreadable)?;
            if place.is_some() && !is_numbered && top.is_null_at(self.settings.records.as_ref()) {
                return Err(hollow());
            }
            let cursor = self.settings.cursor.as_ref().filter(|it| !it.from.is_from_top() && !records.is_empty());
            if cursor.is_some_and(|cursor| records.iter().all(|it| it.text_at(&cursor.from).is_none())) {
                return Err(Error::invalid("no record has a value at the path of `cursor.from`").into());
            }
            let texts: Vec<_> = records.iter().map(|it| self.client.redact(it.json())).collect();
            next.last_page = (!texts.is_empty()).then(|| xxh3_64(&texts.concat()));
            let is_same = next.last_page.zip(progress.last_page).map(|(this, last)| this == last);
            next.has_turned |= is_same == Some(false);
            if is_same == Some(true) && is_numbered && next.has_turned {
                return Ok(next.ended());
            } else if is_same == Some(true) {
                let error = Error::invalid("two pages in a row have the same records").hint("check `paging`");
                return Err(Fault { is_refusal: true, ..error.into() });
            }
            let is_known = self.known(inlet, progress, (&records, &texts), batch).await?;
            let new = texts.into_iter().zip(is_known).filter(|(_, is_known)| !is_known);
            new.for_each(|(text, _)| batch.message(Message::new("", text)));
            next.newest = self.settings.cursor.as_ref().and_then(|it| it.after(next.newest.take(), top, &records));
            content = Some((top, records.len()));
        } else if !message.payload.is_empty() {
            self.records(&message, batch).map_err(unreadable)?;
        }
        let (page, follow) =
            (Page { url: &url, headers: answer.headers(), content }, |link| self.client.link_from(&url, link));
        next.place = paging.map(|paging| paging.after(place, &page, follow)).transpose()?.flatten();
        Ok(if next.place.is_some() { next } else { next.ended() })
    }

    /// Many servers send the records at the cursor again. A stream with no key could not tell.
    async fn known(
        &self,
        inlet: &Inlet,
        progress: &Progress,
        (records, texts): (&[Part<'_>], &[bytes::Bytes]),
        batch: &mut Batch,
    ) -> Result<Vec<bool>> {
        let has_key = !inlet.definition()?.gate.keyer.uniques.is_empty();
        let Some(cursor) = self.settings.cursor.as_ref().filter(|it| !has_key && !it.from.is_from_top()) else {
            return Ok(vec![false; records.len()]);
        };
        let (mut copies, seed) = (HashMap::<&[u8], u64>::default(), xxh3_64(inlet.name().as_bytes()));
        let mut digests = Vec::new();
        for text in texts {
            let copy = copies.entry(text).and_modify(|copy| *copy += 1).or_default();
            digests.push(xxh3_128_with_seed(text, seed.wrapping_add(*copy)));
        }
        let seen = inlet.have_seen(&digests).await?;
        batch.seen.extend(digests.iter().zip(&seen).filter(|(_, is_seen)| !**is_seen).map(|(digest, _)| digest));
        // Equal records on two pages of one pass are two records.
        let is_old = |record: &Part| {
            let values = record.text_at(&cursor.from).zip(progress.since.as_ref());
            progress.place.is_none()
                || progress.is_repeating
                || values.is_some_and(|(own, since)| compare(&own, since).is_le())
        };
        Ok(records.iter().zip(seen).map(|(record, is_seen)| is_seen && is_old(record)).collect())
    }
}

impl Progress {
    fn ended(self) -> Self {
        Self {
            since: self.newest.clone().or(self.since),
            newest: self.newest,
            has_turned: self.has_turned,
            ..Self::default()
        }
    }
}
