//! A saved query, and the links that give its answer to a spreadsheet.

use std::sync::Arc;

use maud::{Markup, html};
use weir_core::{Error, ErrorKind, Result};
use weir_engine::{QueryLink, SavedQuery};

use super::{split, unknown_action};
use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::visit::Visit;
use crate::live::widgets::*;

pub fn link(name: &str) -> String {
    links::to("query", &[("name", name)])
}

/// For the SQL page's form, under its query.
pub fn fields(visit: &Visit) -> Markup {
    html! {
        (visit.secret_field())
        div.actions {
            input name="name" value=(visit.text("name")) required aria-label="Name" placeholder="A name, such as daily_output";
            label.check { input type="checkbox" name="replace"; "Replace one of that name" }
            (action("save", "Save", true))
            a.button href=(visit.link_with(&[("save", "")])) { "Cancel" }
        }
    }
}

pub async fn save(visit: &Visit) -> Result<Reply> {
    let name = visit.text("name").trim();
    let old = visit.session.saved_query(name).await.ok();
    if old.is_some() && visit.given("replace").is_none() {
        return Err(Error::new(ErrorKind::Conflict, format!("there is a query `{name}` already"))
            .hint("choose another name, or replace it; its links then give the new answer"));
    }
    let mut file =
        SavedQuery::file_of(name, old.as_ref().and_then(|old| old.description.as_deref()), visit.text("query"));
    file.name = old.map_or(file.name, |old| old.file);
    visit.session.apply(vec![file]).await?;
    Reply::redirect(&link(name))
}

pub async fn query(visit: Arc<Visit>) -> Result<Reply> {
    let (session, name, new_links) = (&visit.session, visit.text("name"), &visit.console.new_links);
    // Each leads on to a plain page, so that reloading it does nothing twice.
    let (next, error) = split(match visit.action() {
        None => None,
        Some("link") => {
            let made = session.make_link(name, visit.owned("note")).await;
            Some(made.map(|made| links::to("query", &[("name", name), ("made", &new_links.put(made.path))])))
        }
        Some("revoke") => Some(session.revoke_link(name, visit.text("id")).await.map(|()| link(name))),
        Some("delete") => Some(session.delete_saved_query(name).await.map(|()| links::to("sql", &[]))),
        Some(other) => Some(Err(unknown_action(other))),
    });
    if let Some(next) = next {
        return Reply::redirect(&next);
    }
    let query = session.saved_query(name).await?;
    let row = |link: &QueryLink| {
        html! {
            td { (link.note.as_deref().unwrap_or_default()) } td { (link.made_by) } td { (ago(Some(link.made_at.0))) }
            td.number { @if visit.may_edit() {
                form method="post" { (visit.secret_field()) input type="hidden" name="id" value=(link.id); (action("revoke", "Revoke", false)) }
            } }
        }
    };
    let body = html! {
        @if let Some(path) = new_links.take(visit.text("made")) {
            div.notice.stack role="status" {
                p { "Copy the link now, since it is not shown again. In Excel, choose Data, then From Web, and paste it." }
                pre #link { (visit.origin()) (path) }
            }
        }
        div.card { pre { (query.sql) } }
        (card("Links for spreadsheets", html! {
            p.muted { "Whoever has a link gets this query's answer as CSV, fresh each time, until it is revoked." }
            (table(head("For|Made by|Made|"), query.links.iter().map(row), "It has no links."))
            @if visit.may_edit() {
                form.actions method="post" {
                    (visit.secret_field())
                    input name="note" aria-label="Whom it is for" placeholder="Whom it is for";
                    (action("link", "Make a link", true))
                }
            }
        }))
    };
    let actions = html! {
        a.button href=(links::to("sql", &[("query", &query.sql), ("name", name)])) { "Run" }
        @if visit.may_edit() { form method="post" { (visit.secret_field()) (action("delete", "Delete, with its links", false)) } }
    };
    let lede = plain(query.description.as_deref().unwrap_or("A saved query."));
    Page::new(name, body).with_lede(lede).with_actions(actions).with_error(error).reply()
}
