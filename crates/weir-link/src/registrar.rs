//! Makes the entities that records name as their context, where the contract says `unknown: register`.

use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashSet;
use weir_context::{Store, Transaction};
use weir_contract::Link;
use weir_core::{ErrorKind, Result};
use weir_format::series_names;
use weir_stream::Stream;
use weir_stream::consumer::{Consumer, Wait};

use crate::place::Place;
use crate::{Kind, ROWS_PER_TRANSACTION, Reached};

const ROWS_PER_STEP: usize = 256 << 10;

pub struct Registrar {
    link: Link,
    kind: Kind,
    place: Place,
}

impl Registrar {
    pub fn of(stream: &Arc<Stream>, store: &Arc<Store>) -> Option<Self> {
        let definition = stream.definition();
        let object = &definition.gate.object;
        // A binding makes its own entities.
        let link = object.registering().filter(|link| object.settings.entity.as_ref() != Some(link))?.clone();
        Some(Self { kind: Kind::of(&link), place: Place::new("registrar", &link, stream, store), link })
    }

    pub fn reached(&self) -> Reached {
        self.place.reached.clone()
    }
}

#[async_trait]
impl Consumer for Registrar {
    async fn step(&mut self) -> Result<Wait> {
        let (snapshot, columns) = (self.place.reached.stream.snapshot(), [self.link.id.clone()]);
        let stride = match snapshot.stride(&self.place.cursor, ROWS_PER_STEP, &columns).await {
            // Retention has removed rows that have been replaced since. All that are left are read again.
            Err(error) if error.kind == ErrorKind::Conflict => {
                snapshot.stride(&self.place.cursor.start(), ROWS_PER_STEP, &columns).await
            }
            stride => stride,
        }?;
        let names = stride.added.iter().map(|batch| series_names(batch, &[0])).collect::<Result<Vec<_>>>()?;
        let mut seen = HashSet::default();
        let ids = names.iter().flatten().flatten().filter(|name| !name.is_empty() && seen.insert(*name));
        let (store, ids) = (&self.place.store, ids.map(|name| self.link.entity_id(name)));
        let unknown: Vec<_> = ids.filter(|id| store.get(id).is_none()).collect();
        for (number, ids) in unknown.chunks(ROWS_PER_TRANSACTION).enumerate() {
            let register = |transaction: &mut Transaction| {
                let is_last = (number + 1) * ROWS_PER_TRANSACTION >= unknown.len();
                transaction.mark = is_last.then(|| self.place.mark(&stride.to));
                ids.iter().try_for_each(|id| match transaction.get(id) {
                    Some(_) => Ok(()),
                    None => transaction.create(id, self.kind.fragment()),
                })
            };
            store.write(&self.place.producer, register).await?;
        }
        self.place.move_to(stride.to, !unknown.is_empty());
        self.place.rest().await
    }

    fn lag(&self) -> u64 {
        self.place.reached.lag()
    }
}
