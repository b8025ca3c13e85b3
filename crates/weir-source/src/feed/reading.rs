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

impl Since {
    fn after(&self, newest: Option<String>, top: Part, records: &[Part]) -> Option<String> {
        if self.from.is_from_top() {
            return top.text_at(&self.from).or(newest);
        }
        let latest = clock::now_micros() + MOST_AHEAD_MICROS;
        let values = records.iter().filter_map(|record| record.text_at(&self.from));
        values
            .filter(|it| clock::from_rfc3339(it).is_none_or(|time| time <= latest))
            .chain(newest)
            .max_by(|a, b| compare(a, b))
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
        let is_parsed = self.needs_json() && !message.payload.is_empty();
        let document = is_parsed.then(|| Document::parse(answer.body())).transpose().map_err(unreadable)?;
        let mut content = None;
        if let Some(top) = document.as_ref().map(Document::top) {
            let records = self.items(top).map_err(unreadable)?;
            let texts: Vec<_> = records.iter().map(|it| self.client.redact(it.json())).collect();
            next.last_page = (!texts.is_empty()).then(|| xxh3_64(&texts.concat()));
            if next.last_page.is_some() && next.last_page == progress.last_page {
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
        Self { since: self.newest.clone().or(self.since), newest: self.newest, ..Self::default() }
    }
}
