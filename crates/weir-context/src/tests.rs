//! The store, on a journal in memory whose appends the test can hold up and fail.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use weir_core::{Error, ErrorKind, Result};

use crate::query::{Condition, Dialect, GeoQuery, Relation, Selection};
use crate::*;

#[derive(Default)]
struct Memory {
    records: Mutex<Vec<Record>>,
    /// Is sent the way to settle each append.
    gate: Option<mpsc::UnboundedSender<oneshot::Sender<Result<()>>>>,
}

#[async_trait]
impl Journal for Memory {
    fn mark(&self, _: &str) -> Option<String> {
        None
    }

    async fn append(&self, records: &[Record], _: Vec<Mark>) -> Result<()> {
        if let Some(gate) = &self.gate {
            let (settle, outcome) = oneshot::channel();
            gate.send(settle).unwrap();
            outcome.await.unwrap()?;
        }
        let mut all = self.records.lock();
        let first = all.len() as u64;
        all.extend(records.iter().zip(first..).map(|(record, offset)| Record { offset, ..record.clone() }));
        Ok(())
    }

    fn end(&self) -> u64 {
        self.records.lock().len() as u64
    }

    async fn read(&self, from: u64, _: Option<&str>) -> Result<(Records, u64)> {
        let records = self.records.lock()[from as usize..].to_vec();
        Ok((futures::stream::iter([Ok(records)]).boxed(), self.end()))
    }

    async fn history(&self, ids: &[Arc<str>], _: Option<Range<i64>>) -> Result<Vec<Record>> {
        Ok(self.records.lock().iter().filter(|record| ids.contains(&record.id)).cloned().collect())
    }
}

async fn open(journal: Memory) -> Arc<Store> {
    Store::open(Arc::new(journal), Default::default()).await.unwrap()
}

fn fragment(attributes: Value) -> Fragment {
    let attribute = |(name, value): (&String, &Value)| {
        let kind = if name == "location" { Kind::GeoProperty } else { Kind::Property };
        Attribute::new(name.as_str().into(), kind, value.into())
    };
    Fragment {
        types: vec!["T".into()],
        scopes: None,
        attributes: attributes.as_object().unwrap().iter().map(attribute).collect(),
    }
}

fn count_of(entity: Option<Arc<Entity>>) -> Option<f64> {
    entity?.attribute("n")?.value.as_f64()
}

async fn count_up(store: Arc<Store>) -> Result<()> {
    let add =
        |it: &mut Transaction| it.observe("a", fragment(json!({"n": count_of(it.get("a")).unwrap_or(0.0) + 1.0})));
    store.write(&"test".into(), add).await
}

#[tokio::test]
async fn readers_see_only_what_is_durable_and_a_failure_undoes_all_that_built_on_it() {
    let (gate, mut appends) = mpsc::unbounded_channel();
    let store = open(Memory { gate: Some(gate), ..Memory::default() }).await;
    let start = || tokio::spawn(count_up(store.clone()));

    let (first, append) = (start(), appends.recv().await.unwrap());
    let gathered = [start(), start()];
    tokio::task::yield_now().await;
    assert_eq!(count_of(store.get("a")), None);
    append.send(Ok(())).unwrap();
    first.await.unwrap().unwrap();
    assert_eq!(count_of(store.get("a")), Some(1.0));
    appends.recv().await.unwrap().send(Ok(())).unwrap();
    assert!(futures::future::try_join_all(gathered).await.unwrap().iter().all(Result::is_ok));
    assert_eq!(count_of(store.get("a")), Some(3.0));

    let (doomed, append, dependent) = (start(), appends.recv().await.unwrap(), start());
    tokio::task::yield_now().await;
    append.send(Err(Error::new(ErrorKind::DiskFull, "full"))).unwrap();
    assert!(doomed.await.unwrap().is_err() && dependent.await.unwrap().is_err());
    let last = start();
    appends.recv().await.unwrap().send(Ok(())).unwrap();
    last.await.unwrap().unwrap();
    assert_eq!((count_of(store.get("a")), store.end()), (Some(4.0), 4));
}

#[tokio::test]
async fn a_version_rises_only_with_the_values_that_it_is_of() {
    let (store, producer) = (open(Memory::default()).await, "test".into());
    store.write(&producer, |it| it.create("a", fragment(json!({"limit": 1, "n": 0})))).await.unwrap();
    let (concerns, mut versions) = (Concerns::new(["limit"]), Vec::new());
    for attributes in [json!({"n": 1}), json!({"limit": 1}), json!({"limit": 2}), json!({"n": 2})] {
        store.write(&producer, |it| it.update(&it.get("a").unwrap(), fragment(attributes))).await.unwrap();
        versions.push(store.version_of(&concerns));
    }
    assert_eq!(versions, [0, 0, 4, 4]);
}

#[tokio::test]
async fn the_indexes_find_what_a_scan_of_everything_does() {
    let (store, mut state) = (open(Memory::default()).await, 1_u64);
    let mut random = |below: u64| {
        state = xxhash_rust::xxh3::xxh3_64(&state.to_le_bytes());
        state % below
    };
    let churn = |transaction: &mut Transaction| {
        for _ in 0..3000 {
            let (id, coordinates) =
                (random(800).to_string(), [random(500), random(500)].map(|it| it as f64 / 5000.0 - 0.05));
            let value = [json!(random(4)), json!(random(4) as f64), json!([random(4), "x"]), json!("x")]
                [random(4) as usize]
                .clone();
            match transaction.get(&id).filter(|_| random(5) == 0) {
                Some(entity) => transaction.delete(&entity)?,
                None => transaction.observe(
                    &id,
                    fragment(json!({"n": value, "location": {"type": "Point", "coordinates": coordinates}})),
                )?,
            }
        }
        Ok(())
    };
    store.write(&"test".into(), churn).await.unwrap();
    let near = GeoQuery {
        property: None,
        relation: Relation::Near(0.0, 2500.0),
        geometry: geo::Point::new(0.003, -0.01).into(),
    };
    for (q, geo) in
        [("n==2", None), ("n==1|n==\"x\"", None), ("n==0,3;n!=3", None), ("n", Some(&near)), ("n==1", Some(&near))]
    {
        let conditions = vec![Condition::parse(q, Dialect::Ld(&Terms::default())).unwrap()];
        let (selection, everything) =
            (Selection { conditions, geo: geo.cloned(), ..Selection::default() }, Selection::default());
        let scanned: Vec<_> = store.select(&everything).filter(|entity| selection.matches(entity, &|_| None)).collect();
        assert!(scanned.len() > 5, "{q}");
        assert_eq!(store.select(&selection).collect::<Vec<_>>(), scanned, "{q}");
    }
}

#[test]
fn terms_follow_json_ld_and_cannot_redefine_the_core() {
    let first =
        json!({"ex": "https://example.org/", "a": "ex:a", "b": {"@id": "a"}, "gone": "ex:gone", "loop": "loop:x"});
    let second = json!({"gone": null, "location": "ex:location", "place": "ngsi-ld:location"});
    let terms = Terms::of([&first, &second].map(|it| it.as_object().unwrap()));
    let cases = [
        ("b", "https://example.org/a", "a"),
        ("ex:other", "https://example.org/other", "ex:other"),
        ("gone", "https://uri.etsi.org/ngsi-ld/default-context/gone", "gone"),
        (
            "https://uri.etsi.org/ngsi-ld/default-context/a",
            "https://uri.etsi.org/ngsi-ld/default-context/a",
            "ngsi-ld:default-context/a",
        ),
        ("place", "https://uri.etsi.org/ngsi-ld/location", "location"),
        ("location", "https://uri.etsi.org/ngsi-ld/location", "location"),
    ];
    for (term, iri, shown) in cases {
        let name = terms.expand(term);
        assert_eq!((&*name.iri(), &*terms.compact(&name)), (iri, shown));
    }
}
