//! Devices that their own protocol announces, and declares dead.

use std::sync::Arc;

use serde_json::{Value, json};
use weir_context::{Attribute, Datum, IS_SILENT, Store, Transaction};
use weir_contract::{Link, Object};
use weir_core::Result;

use crate::reflector::{dataset, show};
use crate::{DATA_QUALITY, Kind, ROWS_PER_TRANSACTION};

#[derive(Debug, Clone)]
pub struct Device {
    /// As its records name it.
    pub id: String,
    /// The device that speaks for it.
    pub parent: Option<String>,
    /// With none, no entity is made for it.
    pub properties: Vec<(&'static str, Value)>,
    pub is_silent: bool,
}

impl Device {
    /// Its entity is of the type and has the prefix that the stream's contract gives to devices, if it gives any.
    pub async fn announce(
        devices: &[Self],
        (source, stream): (&str, &Object),
        store: &Arc<Store>,
        by: &Arc<str>,
    ) -> Result<()> {
        let plain =
            Link { entity_type: "Device".to_owned(), id: String::new(), prefix: "urn:ngsi-ld:Device:".to_owned() };
        let link = stream.series_link().unwrap_or(&plain);
        for devices in devices.chunks(ROWS_PER_TRANSACTION) {
            // One that is too large for an entity must not hold up the readings.
            let work = |transaction: &mut Transaction| {
                Ok(devices.iter().filter_map(|it| it.write(source, link, transaction).err()).last())
            };
            if let Some(error) = store.write(by, work).await? {
                tracing::warn!(source, %error, "a device's entity was not written");
            }
        }
        Ok(())
    }

    fn write(&self, source: &str, link: &Link, transaction: &mut Transaction) -> Result<()> {
        let (id, kind) = (link.entity_id(&self.id), Kind::of(link));
        if transaction.get(&id).is_none() && !self.properties.is_empty() {
            transaction.create(&id, kind.fragment())?;
        }
        let Some(entity) = kind.first(transaction.with_id(&id)) else { return Ok(()) };
        let property = |name: &str, value: &Value| Attribute::succeeding(None, name, Datum::from(value), None);
        let state = property(DATA_QUALITY, &json!({"source": source, IS_SILENT: self.is_silent}));
        let state = Attribute { dataset_id: Some(dataset("", ["source", source].into_iter())), ..state };
        let parent = self.parent.iter().map(|parent| {
            Attribute::new("edgeNode".into(), weir_context::Kind::Relationship, link.entity_id(parent).as_str().into())
        });
        let is_news = |new: &Attribute| entity.in_place_of(new).is_none_or(|old| !old.says_the_same(new));
        let described: Vec<_> =
            parent.chain(self.properties.iter().map(|(name, it)| property(name, it))).filter(is_news).collect();
        if is_news(&state) {
            show(transaction, &entity, vec![state])?;
        }
        match kind.first(transaction.with_id(&id)).filter(|_| !described.is_empty()) {
            Some(entity) => transaction.update(&entity, described.into()),
            None => Ok(()),
        }
    }
}
