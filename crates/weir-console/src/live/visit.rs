//! One request for a page: who makes it, what it carries, and whether it may be made.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Redirect, Response};
use bytes::Bytes;
use maud::{Markup, html};
use weir_core::{Context, Error, ErrorKind, Result, limits, text};
use weir_engine::{Role, Session};

use super::shelf::fingerprint;
use super::{Console, frame, links, sign_in};

pub const SECRET_FIELD: &str = "csrf";
const MOST_SENDING: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Upload {
    pub name: String,
    pub bytes: Bytes,
}

/// Those of the form, and those of the address that the form lacks.
#[derive(Default)]
pub struct Fields {
    texts: Vec<(String, String)>,
    pub upload: Option<Upload>,
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn is_from_another_site(headers: &HeaderMap) -> bool {
    // Browsers send `Sec-Fetch-Site` only over HTTPS and to loopback.
    match (header(headers, "sec-fetch-site"), header(headers, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != header(headers, "host"),
        (None, None) => false,
    }
}

impl Fields {
    pub fn of_address(head: &Parts) -> Self {
        let texts = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        Self { texts, upload: None }
    }

    /// Refuses a form that does not come from one of the console's pages, which have the `secret`.
    pub async fn of_form(head: &Parts, body: Body, most_bytes: usize, secret: &str) -> Result<Self> {
        let body = tokio::time::timeout(MOST_SENDING, axum::body::to_bytes(body, most_bytes)).await;
        let body = body.or_invalid("the form stopped arriving")?.map_err(|_| {
            Error::new(
                ErrorKind::TooLarge,
                format!("the form has more than {} bytes", text::grouped(most_bytes as u64)),
            )
            .hint("for a large file, use `weir infer` and `weir push`")
        })?;
        let (mut fields, mut inherited) = (Self::default(), Self::of_address(head).texts);
        match multer::parse_boundary(header(&head.headers, "content-type").unwrap_or_default()) {
            Ok(boundary) => fields.read_parts(body, boundary).await.or_invalid("the form cannot be read")?,
            Err(_) => fields.texts.extend(form_urlencoded::parse(&body).into_owned()),
        }
        inherited.retain(|(name, _)| name != SECRET_FIELD && fields.exact(name).is_none());
        fields.texts.extend(inherited);
        if is_from_another_site(&head.headers) || fingerprint(fields.text(SECRET_FIELD)) != fingerprint(secret) {
            return Err(Error::new(ErrorKind::Forbidden, "the form is out of date, or comes from another site")
                .hint("go back, reload the page, and try again"));
        }
        Ok(fields)
    }

    async fn read_parts(&mut self, body: Bytes, boundary: String) -> multer::Result<()> {
        let mut parts = multer::Multipart::new(futures::stream::iter([Ok::<_, Error>(body)]), boundary);
        while let Some(part) = parts.next_field().await? {
            match part.file_name().map(text::clipped) {
                Some(name) if name.is_empty() => {}
                Some(name) => self.upload = Some(Upload { name, bytes: part.bytes().await? }),
                None => self.texts.push((part.name().unwrap_or_default().to_owned(), part.text().await?)),
            }
        }
        Ok(())
    }

    pub fn all(&self, name: &str) -> Vec<&str> {
        self.texts.iter().filter(|(own, _)| own == name).map(|(_, value)| value.as_str()).collect()
    }

    /// As it was sent, even if empty.
    pub fn exact(&self, name: &str) -> Option<&str> {
        self.all(name).pop()
    }

    pub fn text(&self, name: &str) -> &str {
        self.exact(name).unwrap_or_default()
    }

    /// `None` for a field that is left blank.
    pub fn given(&self, name: &str) -> Option<&str> {
        self.exact(name).filter(|value| !value.trim().is_empty())
    }

    pub fn owned(&self, name: &str) -> Option<String> {
        self.given(name).map(str::to_owned)
    }
}

pub struct Visit {
    pub console: Arc<Console>,
    pub session: Session,
    pub is_signed_in: bool,
    pub head: Parts,
    fields: Fields,
    secret: String,
}

impl std::ops::Deref for Visit {
    type Target = Fields;

    fn deref(&self) -> &Fields {
        &self.fields
    }
}

impl Visit {
    /// Viewers may look. Only editors may post, whatever the page.
    pub async fn admit(console: Arc<Console>, request: Request) -> Result<Self, Box<Response>> {
        let (head, body) = request.into_parts();
        let Some((session, secret, is_signed_in)) = sign_in::visitor(&console, &head.headers) else {
            let next = head.uri.path_and_query().map_or(links::HOME, |it| it.as_str());
            return Err(Redirect::to(&links::to("sign-in", &[("next", next)])).into_response().into());
        };
        let mut visit = Self { console, session, is_signed_in, fields: Fields::of_address(&head), head, secret };
        if visit.head.method == Method::POST {
            let form = match visit.session.require(Role::Editor) {
                Ok(()) => Fields::of_form(&visit.head, body, limits::DOCUMENT_BYTES, &visit.secret).await,
                Err(error) => Err(error),
            };
            visit.fields = form.map_err(|error| frame::respond(Some(&visit), Err(error)))?;
        }
        Ok(visit)
    }

    /// The button that was pressed, if this is a form that passed the checks.
    pub fn action(&self) -> Option<&str> {
        (self.head.method == Method::POST).then(|| self.text("action"))
    }

    pub fn may_edit(&self) -> bool {
        self.session.require(Role::Editor).is_ok()
    }

    /// SQL from the address. A link on another site may fill a query in, but not run it.
    pub fn own_sql(&self, name: &str) -> Option<&str> {
        self.given(name).filter(|_| !is_from_another_site(&self.head.headers))
    }

    /// Every form that posts has this.
    pub fn secret_field(&self) -> Markup {
        html! { input type="hidden" name=(SECRET_FIELD) value=(self.secret); }
    }

    /// This page, with some of the address's fields set anew. An empty value takes its field out.
    pub fn link_with(&self, changes: &[(&str, &str)]) -> String {
        let fields = Fields::of_address(&self.head);
        let kept = fields.texts.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let kept = kept.filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        let set = changes.iter().copied().filter(|(_, value)| !value.is_empty());
        links::to(self.page_name(), &kept.chain(set).collect::<Vec<_>>())
    }

    /// The server's address as the browser knows it.
    pub fn origin(&self) -> String {
        let told = |name, otherwise| header(&self.head.headers, name).unwrap_or(otherwise);
        format!("{}://{}", told("x-forwarded-proto", "http"), told("host", "127.0.0.1:7400"))
    }

    pub fn page_name(&self) -> &str {
        self.head.uri.path().trim_start_matches(links::HOME).trim_start_matches('/')
    }

    /// How many items of a long list come before this page of it.
    pub fn skipped(&self) -> usize {
        self.text("skip").parse::<u32>().unwrap_or_default() as usize
    }
}
