use std::cmp::Ordering;
use std::sync::Arc;

use weir_core::{Error, Result, text};

use super::condition::{Dialect, compare};
use super::path::Path;
use super::{GeoQuery, Lookup};
use crate::{Datum, Entity, Time};

/// What to sort by, each with whether it descends.
#[derive(Debug, Clone, Default)]
pub struct Order(Vec<(Basis, bool)>);

#[derive(Debug, Clone)]
enum Basis {
    Value(Path),
    Distance(GeoQuery),
}

impl Order {
    /// NGSI-LD writes `a,b;desc`, and NGSIv2 `a,!b`, where `geo:distance` is from the place that the query is near.
    pub fn parse(text: &str, dialect: Dialect, near: Option<&GeoQuery>) -> Result<Self> {
        let part = |part: &str| {
            let (path, descends) = match (part.strip_prefix('!'), part.split_once(';')) {
                (Some(path), _) | (_, Some((path, "desc"))) => (path, true),
                (_, Some((path, "asc"))) => (path, false),
                (_, None) => (part, false),
                _ => return Err(Error::invalid(format!("cannot order by `{}`", text::clipped(part)))),
            };
            match near.filter(|_| path == "geo:distance") {
                Some(near) => Ok((Basis::Distance(near.clone()), descends)),
                None => Ok((Basis::Value(Path::parse(path, dialect)?), descends)),
            }
        };
        text.split(',').map(part).collect::<Result<_>>().map(Self)
    }

    /// Entities that lack a value come last, and ties stay as they were.
    pub fn sort(&self, entities: impl Iterator<Item = Arc<Entity>>, lookup: Lookup) -> Vec<Arc<Entity>> {
        let key = |basis: &Basis, entity: &Entity| match basis {
            Basis::Value(path) => path.values(entity, lookup).first()?.elements().into_iter().next().map(sortable),
            Basis::Distance(near) => Some(Datum::Number(serde_json::Number::from_f64(near.distance(entity)?)?)),
        };
        let keys = |entity: &Entity| self.0.iter().map(|(basis, _)| key(basis, entity)).collect::<Vec<_>>();
        let mut keyed: Vec<_> = entities.map(|entity| (keys(&entity), entity)).collect();
        keyed.sort_by(|(a, _), (b, _)| {
            let each = a.iter().zip(b).zip(&self.0).map(|((a, b), (_, descends))| match (a, b) {
                (Some(a), Some(b)) if *descends => rank(b, a),
                (Some(a), Some(b)) => rank(a, b),
                _ => b.is_some().cmp(&a.is_some()),
            });
            each.fold(Ordering::Equal, Ordering::then)
        });
        keyed.into_iter().map(|(_, entity)| entity).collect()
    }
}

/// Times are written with any number of decimals, so their text does not sort.
fn sortable(value: Datum) -> Datum {
    value.as_str().and_then(Time::parse).map_or(value, |time| Datum::Number(time.micros.into()))
}

fn rank(a: &Datum, b: &Datum) -> Ordering {
    let kind = |value: &Datum| match value {
        Datum::Null => 0,
        Datum::Number(_) => 1,
        Datum::Text(_) => 2,
        Datum::Point(..) | Datum::Json(_) => 3,
        Datum::Bool(_) => 4,
    };
    match a.as_f64().zip(b.as_f64()) {
        Some((a, b)) => a.total_cmp(&b),
        None => compare(a, b).unwrap_or_else(|| kind(a).cmp(&kind(b))),
    }
}
