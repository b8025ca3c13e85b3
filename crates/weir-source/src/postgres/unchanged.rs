//! Fills in the large values that an update left as they were, which the log does not repeat.
//!
//! They come from the row's earlier change, or from the stream. Where the stream's row is missing or may be out of
//! date, they come from the table, which may have moved on: then a later change brings the same value.

use std::collections::{HashMap, HashSet};

use postgres_protocol::escape::{escape_identifier, escape_literal};
use weir_core::Result;

use super::changes::Change;
use super::{Capture, mirror};

const MOST_KEYS: usize = 500;

type Values = HashMap<String, String>;

fn key_before(change: &Change) -> &str {
    change.earlier_key.as_ref().unwrap_or(&change.key)
}

fn lacking(change: &Change) -> impl Iterator<Item = &str> {
    change.members.iter().filter(|(_, json)| json.is_none()).map(|(name, _)| &**name)
}

impl Capture<'_> {
    /// All earlier changes must be stored.
    pub async fn fill(&mut self, changes: &mut [Change]) -> Result<()> {
        if !changes.iter().any(Change::lacks_values) {
            return Ok(());
        }
        let (mut latest, mut earlier, mut firsts) = (HashMap::new(), Vec::new(), Vec::new());
        for (at, change) in changes.iter().enumerate() {
            earlier.push(latest.get(key_before(change)).copied());
            firsts.extend((earlier[at].is_none() && change.lacks_values()).then_some(change));
            latest.insert(change.key.as_str(), at);
        }
        let mut found = HashMap::new();
        for firsts in firsts.chunks(MOST_KEYS) {
            found.extend(self.values_before(firsts).await?);
        }
        for (at, earlier) in earlier.into_iter().enumerate() {
            let (done, rest) = changes.split_at_mut(at);
            let mut values = found.remove(key_before(&rest[0])).unwrap_or_default();
            for (name, json) in rest[0].members.iter_mut().filter(|(_, json)| json.is_none()) {
                *json = match earlier {
                    Some(earlier) => done[earlier].members.iter().find(|it| it.0 == *name).and_then(|it| it.1.clone()),
                    None => values.remove(&**name),
                };
            }
        }
        Ok(())
    }

    /// By the key that each row had before its change.
    async fn values_before(&mut self, changes: &[&Change]) -> Result<HashMap<String, Values>> {
        let keys: Vec<_> = changes.iter().map(|change| key_before(change)).collect();
        let columns: HashSet<_> = changes.iter().flat_map(|change| lacking(change)).collect();
        let mut found = mirror::stored(self.inlet, &keys, &columns).await?;
        // The change that last set a value may be waiting in quarantine.
        let may_be_stale = self.inlet.stream()?.snapshot().pending() > 0;
        let is_known = |change: &Change| {
            found.get(key_before(change)).is_some_and(|values| lacking(change).all(|name| values.contains_key(name)))
        };
        let doubtful: Vec<_> = changes.iter().copied().filter(|change| may_be_stale || !is_known(change)).collect();
        if !doubtful.is_empty() {
            let mut current = self.current_rows(&doubtful).await?;
            found.extend(doubtful.iter().filter_map(|it| Some((key_before(it).to_owned(), current.remove(&it.key)?))));
        }
        Ok(found)
    }

    /// By key.
    async fn current_rows(&mut self, changes: &[&Change]) -> Result<HashMap<String, Values>> {
        let table = self.describe().await?;
        let fields = self.fields_of(&table).await?;
        let is_key_now = |name: &str| fields.iter().any(|field| field.is_key && *field.name == *name);
        let condition = |change: &&Change| {
            let equal = |(name, text): &(std::sync::Arc<str>, bytes::Bytes)| match is_key_now(name) {
                true => format!("{} = {}", escape_identifier(name), escape_literal(&String::from_utf8_lossy(text))),
                false => "false".to_owned(),
            };
            change.key_text.iter().map(equal).reduce(|all, next| format!("{all} and {next}")).unwrap_or("false".into())
        };
        let conditions: Vec<_> = changes.iter().map(condition).collect();
        let rows = self.queries.query(&format!("{} and ({})", table.select(), conditions.join(" or "))).await?;
        let values = |Change { key, members, .. }| {
            (key, members.into_iter().filter_map(|(name, json)| Some((name.to_string(), json?))).collect())
        };
        Ok(rows.into_iter().map(|row| values(Change::of_row(&fields, row))).collect())
    }
}
