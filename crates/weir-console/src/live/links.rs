//! Addresses of pages. Names go in the query, where any text is safe.

pub const HOME: &str = "/console";

pub fn to(page: &str, fields: &[(&str, &str)]) -> String {
    let path = if page.is_empty() { HOME.to_owned() } else { format!("{HOME}/{page}") };
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    if query.is_empty() { path } else { format!("{path}?{query}") }
}

/// A page about one stream.
pub fn of_stream(page: &str, stream: &str) -> String {
    to(page, &[("stream", stream)])
}

pub fn device(stream: &str, series: &str) -> String {
    to("device", &[("stream", stream), ("series", series)])
}

pub fn incident(id: &str) -> String {
    to("incident", &[("id", id)])
}

pub fn entity(id: &str) -> String {
    to("entity", &[("id", id)])
}

pub fn pipeline(name: &str) -> String {
    to("pipeline", &[("name", name)])
}

pub fn query(sql: &str) -> String {
    to("sql", &[("query", sql)])
}

/// The page of something in the catalog or the lineage graph, if its kind has pages.
pub fn named(kind: &str, name: &str) -> Option<String> {
    Some(match kind {
        "stream" => of_stream("stream", name),
        "column" => of_stream("contract", name.rsplit_once('.')?.0),
        "entities" => to("entities", &[("type", name.strip_prefix("entities.")?)]),
        "pipeline" | "alert" => pipeline(name),
        "connector" => to("connectors", &[]),
        "template" => to("template", &[("template", name)]),
        _ => return None,
    })
}

/// Text as one part of a path or a header.
pub fn escaped(text: &str) -> String {
    const UNSAFE: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');
    percent_encoding::utf8_percent_encode(text, UNSAFE).to_string()
}
