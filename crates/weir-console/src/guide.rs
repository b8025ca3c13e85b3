//! The page to hand to a partner, made from its stream's OpenAPI description. It runs no script and loads nothing.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;
use weir_core::{Context, Result};

use crate::html::standalone;

/// The description's `x-weir`.
#[derive(Deserialize)]
struct Terms {
    path: String,
    partner: String,
    key: Vec<String>,
    is_upsert: bool,
    deadlines: Vec<String>,
    properties: Vec<Property>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Property {
    /// `None` for the record as a whole.
    name: Option<String>,
    #[serde(rename = "type")]
    data_type: String,
    required: bool,
    description: Option<String>,
    unit: Option<String>,
    format: Option<String>,
    timezone: Option<String>,
    rejected_if: Vec<String>,
}

const STATUSES: [(&str, &str); 5] = [
    ("200", "All records are stored."),
    ("422", "Some are rejected, and the reply says which and why. The others are stored. Send the corrected ones."),
    ("401, 403", "The token is wrong, has ended, or is for another stream."),
    ("400, 409, 413, 415", "The request cannot be taken, and the reply says why. Nothing is stored."),
    ("429, 500 and above, or no reply", "Send the same request again later, with the same Idempotency-Key."),
];

/// `url` is where the partner reaches Weir.
pub fn partner_guide(description: &Value, url: &str) -> Result<String> {
    let terms = Terms::deserialize(&description["x-weir"]).context("reading the stream's description")?;
    let info = |pointer: &str| description["info"].pointer(pointer).and_then(Value::as_str);
    let (stream, base) = (info("/title").unwrap_or_default(), format!("{}{}", url.trim_end_matches('/'), terms.path));
    let command = format!(
        "curl '{}/records' \\\n  -H \"Authorization: Bearer $TOKEN\" \\\n  -H 'Content-Type: text/csv' \\\n  \
         -H \"Idempotency-Key: $FILE\" \\\n  --data-binary \"@$FILE\"",
        base.replace('\'', "%27")
    );
    let body = html! {
        header.good {
            p.eyebrow { "For " (terms.partner) }
            h1 { "How to deliver " (stream) }
            @if let Some(text) = info("/description") { p.lede { (text) } }
            dl.facts {
                div { dt { "Contract version" } dd { (info("/version").unwrap_or_default()) } }
                @if let Some(owner) = info("/contact/name") { div { dt { "Contact" } dd { (owner) } } }
            }
        }
        @if !terms.deadlines.is_empty() {
            section {
                h2 { "When" }
                ul.notices { @for deadline in &terms.deadlines { li { "Deliver " (deadline) "." } } }
                p.note { "With nothing to report, send a file that has only its header, or " code { "[]" } "." }
            }
        }
        section { h2 { "What" } (records(&terms)) }
        section {
            h2 { "How" }
            p.note { "Your token comes separately. Give each new file a new name, or another key of your own." }
            pre.card { code { (command) } }
            p.note {
                "CSV needs a header with the names above. JSON (" code { "application/json" } ") and JSON Lines ("
                code { "application/x-ndjson" } ") work too. Add " code { "?dry_run=true" } " to try a file and store nothing."
            }
            table {
                thead { tr { th { "Status" } th { "What it means" } } }
                tbody { @for (status, meaning) in STATUSES { tr { td { (status) } td { (meaning) } } } }
            }
        }
        section {
            h2 { "Afterwards" }
            p.note { "Each reply is a receipt, with its counts and the SHA-256 of what you sent. With the same token:" }
            table { tbody {
                @for (path, what) in [
                    ("receipts", "Your receipts"),
                    ("rejections", "Your rejected records, with the reasons"),
                    ("openapi.json", "This page as an OpenAPI description"),
                ] { tr { td { (what) } td { code { (base) "/" (path) } } } }
            } }
        }
    };
    Ok(standalone(&format!("How to deliver {stream}"), body))
}

fn records(terms: &Terms) -> Markup {
    let row = |it: &Property| {
        let zone = it.timezone.as_ref().map(|zone| format!("in {zone} unless it has an offset"));
        let details = [it.format.clone(), zone, it.unit.as_ref().map(|unit| format!("in {unit}"))];
        let faults = it.required.then_some("has no value").into_iter().chain(it.rejected_if.iter().map(String::as_str));
        html! {
            td {
                @if let Some(name) = &it.name { code { (name) } } @else { "The record" }
                @if let Some(text) = &it.description { div.note { (text) } }
            }
            td { (it.data_type) @for detail in details.iter().flatten() { div.note { (detail) } } }
            td { @for fault in faults { div { (fault) } } }
        }
    };
    html! {
        p.note {
            @if terms.key.is_empty() {
                "Each record is stored, even if it equals an earlier one."
            } @else {
                "A record is known by " code { (terms.key.join(", ")) } ". Sending it again is harmless. "
                @if terms.is_upsert { "With other values, it replaces the earlier one." } @else { "With other values, it is rejected." }
            }
        }
        table {
            thead { tr { th { "Name" } th { "Type" } th { "Rejected if it" } } }
            tbody { @for property in &terms.properties { tr { (row(property)) } } }
        }
    }
}
