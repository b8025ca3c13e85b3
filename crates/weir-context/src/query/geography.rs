//! GeoJSON geometries, and how they lie to one another. Distances are metres on a sphere; the rest is on the plane.

use geo::{
    BoundingRect, Closest, Coord, CoordsIter, Distance, Geometry, GeometryCollection, Haversine, HaversineClosestPoint,
    Intersects, LineString, MultiLineString, MultiPoint, MultiPolygon, Point, Polygon, Rect, Relate,
};
use serde_json::Value;
use weir_core::{Error, Result, text};

use crate::{Datum, Entity, Kind, Name};

/// A little under the true length, so that an area is never too small.
const METRES_PER_DEGREE: f64 = 111_000.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Relation {
    /// No nearer than the first, and no further than the second.
    Near(f64, f64),
    Within,
    Contains,
    Intersects,
    Disjoint,
    Equals,
    Overlaps,
}

impl Relation {
    /// In either API's spelling.
    pub fn parse(text: &str) -> Result<Self> {
        let near = || {
            let (mut least, mut most) = (0.0, f64::INFINITY);
            for bound in text.strip_prefix("near;")?.split(';') {
                let (name, metres) = bound.split_once("==").or_else(|| bound.split_once(':'))?;
                let metres = metres.parse().ok().filter(|metres| *metres >= 0.0)?;
                match name {
                    "minDistance" => least = metres,
                    "maxDistance" => most = metres,
                    _ => return None,
                }
            }
            Some(Self::Near(least, most))
        };
        Ok(match text {
            "within" | "coveredBy" => Self::Within,
            "contains" => Self::Contains,
            "intersects" => Self::Intersects,
            "disjoint" => Self::Disjoint,
            "equals" => Self::Equals,
            "overlaps" => Self::Overlaps,
            _ => near().ok_or_else(|| Error::invalid(format!("`{}` is not a georel", text::clipped(text))))?,
        })
    }
}

#[derive(Debug, Clone)]
pub struct GeoQuery {
    /// `None` is any GeoProperty.
    pub property: Option<Name>,
    pub relation: Relation,
    pub geometry: Geometry,
}

impl GeoQuery {
    fn places(&self, entity: &Entity) -> impl Iterator<Item = Geometry> {
        let all = entity.attributes.iter().filter(|it| it.kind == Kind::GeoProperty);
        all.filter(|it| self.property.as_ref().is_none_or(|name| it.name == *name))
            .filter_map(|it| geometry_of(&it.value))
    }

    pub(super) fn holds(&self, entity: &Entity) -> bool {
        self.places(entity).any(|place| match self.relation {
            Relation::Near(least, most) => (least..=most).contains(&distance(&place, &self.geometry)),
            Relation::Intersects => place.intersects(&self.geometry),
            Relation::Disjoint => !place.intersects(&self.geometry),
            Relation::Within if matches!(place, Geometry::Point(_)) => place.intersects(&self.geometry),
            Relation::Within => place.relate(&self.geometry).is_coveredby(),
            Relation::Contains => place.relate(&self.geometry).is_covers(),
            Relation::Equals => place == self.geometry || place.relate(&self.geometry).is_equal_topo(),
            Relation::Overlaps => place.relate(&self.geometry).is_overlaps(),
        })
    }

    pub(super) fn distance(&self, entity: &Entity) -> Option<f64> {
        self.places(entity).map(|place| distance(&place, &self.geometry)).reduce(f64::min)
    }

    /// Every point that meets this is inside.
    pub(super) fn area(&self) -> Option<Rect> {
        let bounds = self.geometry.bounding_rect().filter(|_| self.relation != Relation::Disjoint)?;
        let Relation::Near(_, most) = self.relation else { return Some(bounds) };
        let y = most / METRES_PER_DEGREE;
        let furthest = bounds.min().y.abs().max(bounds.max().y.abs()) + y;
        let margin = Coord { x: y / furthest.to_radians().cos(), y };
        let area = Rect::new(bounds.min() - margin, bounds.max() + margin);
        let wraps = furthest >= 89.0 || area.min().x < -180.0 || area.max().x > 180.0;
        (!wraps && matches!(self.geometry, Geometry::Point(_))).then_some(area)
    }
}

fn distance(a: &Geometry, b: &Geometry) -> f64 {
    let from_corners = |from: &Geometry, to: &Geometry| {
        let each = from.coords_iter().map(Point).map(|corner| match to.haversine_closest_point(&corner) {
            Closest::Intersection(_) => 0.0,
            Closest::SinglePoint(closest) => Haversine.distance(corner, closest),
            Closest::Indeterminate => f64::INFINITY,
        });
        each.fold(f64::INFINITY, f64::min)
    };
    match (a, b) {
        (Geometry::Point(a), Geometry::Point(b)) => Haversine.distance(*a, *b),
        _ if a.intersects(b) => 0.0,
        _ => from_corners(a, b).min(from_corners(b, a)),
    }
}

pub fn geometry_of(value: &Datum) -> Option<Geometry> {
    match value {
        Datum::Point(x, y) => position(*x, *y).map(|it| Point(it).into()),
        other => {
            let json = other.to_json();
            let one = |json: &Value| geometry(json["type"].as_str()?, &json["coordinates"]);
            match json["type"] == "GeometryCollection" {
                true => Some(Geometry::GeometryCollection(GeometryCollection(each(&json["geometries"], 1, one)?))),
                false => one(&json),
            }
        }
    }
}

/// `None` unless the coordinates are those of a geometry of this GeoJSON type.
pub fn geometry(type_name: &str, coordinates: &Value) -> Option<Geometry> {
    let coordinate = |pair: &Value| position(pair.get(0)?.as_f64()?, pair.get(1)?.as_f64()?);
    let line = |points: &Value| each(points, 2, coordinate).map(LineString);
    let ring = |points: &Value| each(points, 4, coordinate).map(LineString).filter(LineString::is_closed);
    let polygon = |rings: &Value| each(rings, 1, ring).map(|mut rings| Polygon::new(rings.remove(0), rings));
    Some(match type_name {
        "Point" => Point(coordinate(coordinates)?).into(),
        "MultiPoint" => MultiPoint::from(each(coordinates, 1, coordinate)?).into(),
        "LineString" => line(coordinates)?.into(),
        "MultiLineString" => MultiLineString(each(coordinates, 1, line)?).into(),
        "Polygon" => polygon(coordinates)?.into(),
        "MultiPolygon" => MultiPolygon(each(coordinates, 1, polygon)?).into(),
        _ => return None,
    })
}

fn position(x: f64, y: f64) -> Option<Coord> {
    (x.abs() <= 180.0 && y.abs() <= 90.0).then_some(Coord { x, y })
}

fn each<T>(list: &Value, least: usize, read: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    list.as_array().filter(|items| items.len() >= least)?.iter().map(read).collect()
}
