//! Impossible position and speed. The channel is the latitude.

use geographiclib_rs::{Geodesic, InverseGeodesic};
use serde::{Deserialize, Serialize};
use weir_contract::Sensor;

use crate::Grade;
use crate::case::{Case, Limits, Order, Weight};
use crate::wording::{lasting, rough};

/// No degree is longer, in any direction.
const MOST_METRES_PER_DEGREE: f64 = 111_700.0;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Track {
    last: Option<[f64; 2]>,
}

/// In metres. The exact way is slow, so it is taken only if the distance could be above `of_interest`.
fn distance([from, to]: [[f64; 2]; 2], of_interest: f64) -> f64 {
    static EARTH: std::sync::LazyLock<Geodesic> = std::sync::LazyLock::new(Geodesic::wgs84);
    let at_most = ((from[0] - to[0]).abs() + (from[1] - to[1]).abs()) * MOST_METRES_PER_DEGREE;
    if at_most > of_interest { EARTH.inverse(from[0], from[1], to[0], to[1]) } else { at_most }
}

impl Track {
    pub fn take(&mut self, latitude: f64, case: &mut Case) {
        let (position, speed) = (case.stated(Sensor::Position), case.stated(Sensor::Speed));
        let Some(other) = position.or(speed).and_then(|rule| rule.other) else { return };
        let (longitude, about) = (case.readings.numbers[other][case.at.index as usize], case.reading(latitude));
        let is_real = latitude.abs() <= 90.0 && longitude.abs() <= 180.0;
        let here = Some([latitude, longitude]).filter(|_| is_real);
        let leg = match case.at.order {
            Order::Stray => None,
            order => std::mem::replace(&mut self.last, here).zip(here).filter(|_| order == Order::Next).map(Into::into),
        };

        if let Some(rule) = position.filter(|_| !(latitude.is_nan() && longitude.is_nan())) {
            case.judged.add(Sensor::Position);
            let within = rule.list.first_chunk::<4>().map(|edges| edges.map(|edge| case.value(edge)));
            let (furthest, place) = (case.value(rule.suspect[0]), format_args!("{latitude}, {longitude}"));
            let fault = match (within, leg.map_or(0.0, |leg| distance(leg, furthest))) {
                _ if !is_real => Some((Grade::Fail, "is no place on Earth".to_owned())),
                (Some([west, south, east, north]), _)
                    if longitude < west || longitude > east || latitude < south || latitude > north =>
                {
                    Some((Grade::Fail, "is outside the area that it can be in".to_owned()))
                }
                (_, moved) if moved > furthest => {
                    Some((Grade::Suspect, format!("is {} m from the last position", rough(moved))))
                }
                _ if here == Some([0.0; 2]) => {
                    Some((Grade::Suspect, "is what a receiver with no fix sends".to_owned()))
                }
                _ => None,
            };
            if let Some((grade, reason)) = fault {
                let weight = if grade == Grade::Fail { Weight::Decisive } else { Weight::Some };
                case.flag(Sensor::Position, grade, weight, about, format_args!("{place} {reason}"));
            }
        }

        let (limits, elapsed) = (case.limits(Sensor::Speed, f64::NAN), case.at.elapsed);
        if let (Limits { is_stated: true, .. }, Some(leg), true) = (limits, leg, elapsed > 0.0) {
            case.judged.add(Sensor::Speed);
            let moved = distance(leg, limits.suspect.min(limits.fail) * elapsed);
            if let Some(breach) = limits.above(moved / elapsed) {
                let (speed, elapsed) = (rough(moved / elapsed), lasting(elapsed));
                let reason = format_args!("it moved {} m in {elapsed}: {speed} m/s, past {breach}", rough(moved));
                case.flag(Sensor::Speed, breach.grade, breach.weight(), about, reason);
            }
        }
    }
}
