//! NGSIv2's own way to write a place: texts of `latitude, longitude`.

use serde_json::{Value, json};

/// The GeoJSON for a `point`, `line`, `box` or `polygon`.
pub(super) fn to_geojson(shape: &str, pairs: &[&str]) -> Option<Value> {
    let position = |pair: &&str| {
        let (latitude, longitude) = pair.split_once(',')?;
        Some([longitude.trim().parse::<f64>().ok()?, latitude.trim().parse().ok()?])
    };
    let positions: Vec<_> = pairs.iter().map(position).collect::<Option<_>>()?;
    let (type_name, coordinates) = match (shape, &positions[..]) {
        ("point", [one]) => ("Point", json!(one)),
        ("line", _) => ("LineString", json!(positions)),
        ("polygon", _) => ("Polygon", json!([positions])),
        ("box", [a, b]) => ("Polygon", json!([[a, [b[0], a[1]], b, [a[0], b[1]], a]])),
        _ => return None,
    };
    Some(json!({"type": type_name, "coordinates": coordinates}))
}

pub(super) fn from_geojson(shape: &str, geometry: &Value) -> Option<Value> {
    let pair = |position: &Value| Value::from(format!("{}, {}", position[1], position[0]));
    let coordinates = &geometry["coordinates"];
    Some(match shape {
        "point" => pair(coordinates),
        "line" => coordinates.as_array()?.iter().map(pair).collect(),
        "polygon" => coordinates[0].as_array()?.iter().map(pair).collect(),
        "box" => json!([pair(&coordinates[0][0]), pair(&coordinates[0][2])]),
        _ => return None,
    })
}
