//! What a column's name suggests, and names for what a draft adds.

use weir_contract::RESERVED_NAMES;
use weir_format::raw::loosely;
use weir_format::{Compression, Format};

const THINGS: &str = "device sensor station machine meter asset equipment logger probe node host gateway vehicle \
    truck vessel mmsi vin imei turbine pump inverter room zone site location plant line entity thing series source";
const QUANTITIES: &str = "metric parameter variable tag channel signal measurement quantity sensor topic";
const ID_WORDS: &str = "id uuid guid key no nr number";
/// Written in digits, and yet text: tomorrow's may start with a zero or hold a letter.
const CODES: &str = "code zip zipcode postcode phone sku serial barcode ean gtin sscc imei iban version";
const COUNTERS: &str = "record rec recno row rownum index idx seq sequence unnamed";
const TIME_WORDS: &str = "time timestamp datetime date ts epoch unix utc";

/// `BaseDateTime` and `base_date_time` are both base, date, time.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut follows_lower) = (String::new(), false);
    for c in name.chars() {
        spaced.extend((follows_lower && c.is_uppercase()).then_some(' '));
        spaced.push(if c.is_alphanumeric() { c } else { ' ' });
        follows_lower = c.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

pub(crate) fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

fn ends_among(name: &str, list: &str) -> bool {
    words(name).last().is_some_and(|last| is_among(last, list))
}

/// `device`, `Device ID` and `weather_station_name`, but not `device_type` or `sensor_1`.
fn names_one_of(name: &str, list: &str) -> bool {
    let mut words = words(name);
    let had_suffix = words.pop_if(|last| is_among(last, ID_WORDS) || is_among(last, "name code serial")).is_some();
    let is_listed = |word: &str| is_among(word, list) || word.strip_suffix("id").is_some_and(|it| is_among(it, list));
    (had_suffix || words.len() == 1) && words.last().is_some_and(|last| is_listed(last))
}

/// What a reading is about.
pub(crate) fn is_thing(name: &str) -> bool {
    names_one_of(name, THINGS)
}

/// What a reading is of, in a table with one reading a row.
pub(crate) fn is_quantity(name: &str) -> bool {
    names_one_of(name, QUANTITIES)
}

pub(crate) fn is_code(name: &str) -> bool {
    ends_among(name, CODES)
}

pub(crate) fn is_identifier(name: &str) -> bool {
    // Alone, `NO` is nitric oxide.
    let has_id_word = ends_among(name, ID_WORDS) && loosely(name) != "no";
    has_id_word || is_code(name) || (is_thing(name) && !is_among(&loosely(name), "sensor meter probe pump"))
}

/// `order_id` says what it identifies, where `id` may only number the rows.
pub(crate) fn identifies_something(name: &str) -> bool {
    is_identifier(name) && !is_counter(name) && !is_among(&loosely(name), ID_WORDS)
}

pub(crate) fn is_counter(name: &str) -> bool {
    let words = words(name);
    words.first().is_some_and(|first| is_among(first, COUNTERS))
        && words[1..].iter().all(|word| is_among(word, ID_WORDS) || is_among(word, "num 0"))
}

/// Whether a value can only ever be whole.
pub(crate) fn is_whole(name: &str) -> bool {
    is_identifier(name) || is_counter(name) || ends_among(name, "count year")
}

pub(crate) fn is_time(name: &str) -> bool {
    words(name).iter().any(|word| is_among(word, TIME_WORDS) || word.ends_with("timestamp"))
        || ends_among(name, "at t day created updated observed received")
}

/// Whether the name is that of a record's own time, as against one of several things that it tells of.
pub(crate) fn is_event_time(name: &str) -> bool {
    const EVENTS: &str = "t day at observed measured recorded event sample reading local";
    words(name).iter().all(|word| is_among(word, TIME_WORDS) || is_among(word, EVENTS))
}

/// The unit in `Flow (l/s)` or `flow[l/s]`. In `CO(GT)` the brackets are part of the name.
pub(crate) fn unit_in(name: &str) -> Option<&str> {
    let within = |open, close| Some(name.strip_suffix(close)?.rsplit_once(open)?.1.trim());
    within(" (", ')').or_else(|| within("[", ']')).filter(|unit| !unit.is_empty() && unit.parse::<u32>().is_err())
}

/// `wanted`, numbered if the decoder could mistake it for one of `taken`.
pub(crate) fn unused<'a>(wanted: &str, taken: impl Iterator<Item = &'a str>) -> String {
    let taken: Vec<_> = taken.chain(RESERVED_NAMES).map(loosely).collect();
    let mut names = std::iter::once(wanted.to_owned()).chain((2..).map(|number| format!("{wanted}_{number}")));
    names.find(|name| !taken.contains(&loosely(name))).unwrap_or_default()
}

/// A file's stem as a name that SQL takes without quotes.
pub(crate) fn stream_name(file: &str) -> String {
    const KEYWORDS: &str = "all and as by case default end from group in join lateral left limit not null on or \
        order right select set table union unnest user values where window with";
    let mut stem = file.rsplit(['/', '\\']).next().unwrap_or(file);
    while let Some((rest, extension)) = stem.rsplit_once('.')
        && (extension.parse::<Format>().is_ok() || extension.parse::<Compression>().is_ok())
    {
        stem = rest;
    }
    let parts: Vec<_> = stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty()).collect();
    match parts.join("_").to_lowercase() {
        name if name.is_empty() => "data".to_owned(),
        name if name.starts_with(|c: char| c.is_ascii_digit()) || is_among(&name, KEYWORDS) => format!("data_{name}"),
        name => name,
    }
}
