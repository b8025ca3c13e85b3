//! What surrounds every page.

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::{DOCTYPE, Markup, html};
use weir_core::{Error, Result};

use super::visit::Visit;
use super::widgets::prose;
use super::{assets, links};

/// Each with the pages that belong to it. The first is where it leads.
const SECTIONS: &[(&str, &[&str])] = &[
    ("Overview", &[""]),
    ("Incidents", &["incidents", "incident"]),
    ("Quarantine", &["quarantine"]),
    ("Devices", &["devices", "device"]),
    ("Partners", &["partners", "partner"]),
    ("Catalog", &["catalog", "stream", "contract", "new-stream"]),
    ("Entities", &["entities", "entity"]),
    ("Pipelines", &["pipelines", "pipeline", "templates", "template", "forecast"]),
    ("Connectors", &["connectors"]),
    ("Lineage", &["lineage", "trace"]),
    ("SQL", &["sql", "query"]),
    ("Files", &["files"]),
];

pub enum Reply {
    Page(Page),
    Other(Response),
}

impl Reply {
    pub fn redirect(link: &str) -> Result<Self> {
        Ok(Self::Other(Redirect::to(link).into_response()))
    }

    pub fn download(file: &str, media_type: &str, body: Body) -> Result<Self> {
        let disposition = format!("attachment; filename*=UTF-8''{}", links::escaped(file));
        let headers = [(header::CONTENT_TYPE, media_type.to_owned()), (header::CONTENT_DISPOSITION, disposition)];
        Ok(Self::Other((headers, body).into_response()))
    }
}

#[derive(Default)]
pub struct Page {
    title: String,
    lede: Markup,
    actions: Markup,
    body: Markup,
    error: Option<Error>,
}

impl Page {
    pub fn new(title: impl Into<String>, body: Markup) -> Self {
        Self { title: title.into(), body, ..Self::default() }
    }

    pub fn with_lede(self, lede: Markup) -> Self {
        Self { lede, ..self }
    }

    pub fn with_actions(self, actions: Markup) -> Self {
        Self { actions, ..self }
    }

    /// Shown above the page, whose form keeps what was typed.
    pub fn with_error(self, error: Option<Error>) -> Self {
        Self { error, ..self }
    }

    pub fn reply(self) -> Result<Reply> {
        Ok(Reply::Page(self))
    }
}

pub fn respond(visit: Option<&Visit>, reply: Result<Reply>) -> Response {
    let page = match reply {
        Ok(Reply::Other(response)) => return response,
        Ok(Reply::Page(page)) => page,
        Err(error) => Page::new(
            weir_server::status_of(&error).canonical_reason().unwrap_or_default(),
            html! { p { a href=(links::HOME) { "Back to the overview" } } },
        )
        .with_error(Some(error)),
    };
    let status = page.error.as_ref().map_or(StatusCode::OK, weir_server::status_of);
    if let Some(error) = page.error.as_ref().filter(|_| status.is_server_error()) {
        tracing::error!(%error, "a page failed");
    }
    (status, Html(document(visit, page).into_string())).into_response()
}

fn document(visit: Option<&Visit>, Page { title, lede, actions, body, error }: Page) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Weir" }
                link rel="icon" href=(assets::link("icon.svg"));
                link rel="stylesheet" href=(assets::link("console.css"));
                script type="module" src=(assets::link("console.js")) {}
            }
            body.alone[visit.is_none()] {
                a.skip href="#main" { "Skip to the page" }
                aside {
                    a.brand href=(links::HOME) { img src=(assets::link("icon.svg")) alt="" width="26" height="26"; "Weir" }
                    @if let Some(visit) = visit { (navigation(visit)) }
                }
                main #main {
                    header { div { h1 { (title) } div.lede { (lede) } } div.actions { (actions) } }
                    p.notice.caution #stale role="status" hidden { "This page has stopped updating. Reload it." }
                    @if let Some(error) = error {
                        div.notice.bad role="alert" {
                            p.lines { (prose(&error.message)) }
                            @if let Some(hint) = &error.hint { p.muted { (prose(hint)) } }
                        }
                    }
                    (body)
                }
            }
        }
    }
}

fn navigation(visit: &Visit) -> Markup {
    let (name, role) = visit.session.holder();
    html! {
        form role="search" action=(links::to("catalog", &[])) {
            input #search type="search" name="text" placeholder="Search  /" aria-label="Search the catalog";
        }
        nav {
            @for (label, pages) in SECTIONS.iter().filter(|(_, pages)| pages[0] != "files" || visit.may_edit()) {
                a href=(links::to(pages[0], &[])) aria-current=[pages.contains(&visit.page_name()).then_some("page")] { (label) }
            }
        }
        footer {
            p { b { (name) } br; (role.name()) " in " (visit.session.tenant_name()) }
            @if visit.is_signed_in {
                form method="post" action=(links::to("sign-out", &[])) { (visit.secret_field()) button { "Sign out" } }
            } @else {
                a.button href=(links::to("sign-in", &[])) { "Sign in" }
            }
        }
    }
}
