//! Finding streams, columns, entities, pipelines and templates.

use std::sync::Arc;

use maud::html;
use weir_core::Result;
use weir_engine::{Entry, Search};

use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::visit::Visit;
use crate::live::widgets::*;

const KINDS: [(&str, &str); 6] = [
    ("All", ""),
    ("Streams", "stream"),
    ("Columns", "column"),
    ("Entities", "entities"),
    ("Pipelines", "pipeline"),
    ("Templates", "template"),
];

pub async fn search(visit: Arc<Visit>) -> Result<Reply> {
    let search = Search { text: visit.owned("text"), kind: visit.owned("kind"), ..Search::default() };
    let entries = visit.session.search(&search).await?;
    let row = |entry: &Entry| {
        html! {
            td {
                b { (named_link(&entry.kind, &entry.name)) }
                @for tag in &entry.tags { " " span.badge { (tag) } }
                @if let Some(description) = &entry.description { div.muted { (prose(description)) } }
            }
            td { (entry.kind) }
            td { (entry.owner.as_deref().unwrap_or_default()) }
            td { (entry.stage.as_deref().unwrap_or_default()) }
            td.number { (score(entry.score)) }
        }
    };
    let tab = |(label, kind)| (label, visit.link_with(&[("kind", kind), ("skip", "")]), visit.text("kind") == kind);
    let body = html! {
        form.actions {
            input type="search" name="text" value=(visit.text("text")) aria-label="Words" placeholder="A name, an owner, a tag, or words of a description";
            input type="hidden" name="kind" value=(visit.text("kind"));
            button { "Search" }
        }
        (tabs(KINDS.map(tab)))
        div.card {
            (table(
                head("Name|Kind|Owner|Stage|#Lowest score"),
                entries.iter().skip(visit.skipped()).take(PAGE).map(row),
                "Nothing matches. Try fewer words, or make a stream from a file.",
            ))
            (pager(&visit, entries.len()))
        }
    };
    let actions =
        html! { @if visit.may_edit() { a.button.primary href=(links::to("new-stream", &[])) { "New stream" } } };
    Page::new("Catalog", body).with_actions(actions).reply()
}
