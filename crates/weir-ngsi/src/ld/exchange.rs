//! How a request names its `@context`, and how an answer does.

use std::sync::Arc;

use serde_json::Value;

use super::Context;
use crate::call::{Call, Headers, JSON, Reply, typed};
use crate::fault::{Answer, Problem, bad};
use crate::page::Page;

pub(crate) const JSON_LD: &str = "application/ld+json";
pub(super) const GEO_JSON: &str = "application/geo+json";
pub(super) const PLAIN: &[&str] = &[JSON, JSON_LD];
pub(super) const PAGING: &str = "limit offset count";

impl Call<'_> {
    fn context_link(&self) -> Answer<Option<&str>> {
        let links = self.head.headers.get_all("link").iter().filter_map(|value| value.to_str().ok());
        let mut links = links.flat_map(|links| links.split('<')).filter_map(|link| link.split_once('>'));
        let mut next = || links.find(|(_, rest)| rest.contains("json-ld#context")).map(|(url, _)| url);
        match (next(), next()) {
            (first, None) => Ok(first),
            _ => Err(bad("a request can link to only one @context")),
        }
    }

    /// The one that the `Link` header names, or else the core.
    pub(super) async fn linked_context(&self) -> Answer<Arc<Context>> {
        match self.context_link()? {
            Some(url) => self.broker.contexts.resolve(&url.into()).await,
            None => Ok(Context::core()),
        }
    }

    pub(super) fn ld_json(&self) -> Answer<Value> {
        let body = self.json(&[JSON, JSON_LD, "application/merge-patch+json"])?;
        match self.content_type() == JSON_LD && self.context_link()?.is_some() {
            true => Err(bad("with application/ld+json the @context is in the body, and not in a `Link` header")),
            false => Ok(body),
        }
    }

    /// Takes the `@context` out of the body, or of one element of a batch.
    pub(super) async fn context_of(&self, object: &mut Value) -> Answer<Arc<Context>> {
        let members = object.as_object_mut().ok_or_else(|| Problem::MALFORMED.because("expected a JSON object"))?;
        match (members.shift_remove("@context"), self.content_type() == JSON_LD) {
            (Some(source), true) => self.broker.contexts.resolve(&source).await,
            (None, false) => self.linked_context().await,
            (Some(_), false) => Err(bad("a body with an `@context` needs `Content-Type: application/ld+json`")),
            (None, true) => Err(bad("a body of type application/ld+json needs an `@context`")),
        }
    }

    pub(super) async fn ld_body(&self) -> Answer<(Value, Arc<Context>)> {
        let mut body = self.ld_json()?;
        let context = self.context_of(&mut body).await?;
        Ok((body, context))
    }

    /// Clients that were written for Orion-LD ask for the count as an option.
    pub(super) fn ld_page(&self) -> Answer<Page> {
        self.page(self.flag("count")? || self.list("options").contains(&"count"))
    }

    /// Adds the count and the links to the pages on either side.
    pub(super) fn paged(&self, mut reply: Reply, page: Page, total: usize, media: &str) -> Reply {
        let Page { offset, limit, is_counted } = page;
        let query = self.head.uri.query().unwrap_or_default().split('&');
        let kept = query.filter(|pair| !(pair.is_empty() || pair.starts_with("limit=") || pair.starts_with("offset=")));
        let start = format!(
            "{}?{}",
            self.head.uri.path().trim_end_matches('/'),
            kept.flat_map(|pair| [pair, "&"]).collect::<String>()
        );
        let next = offset.saturating_add(limit);
        let sides = [("prev", offset.saturating_sub(limit), offset > 0), ("next", next, next < total)];
        for (side, offset, _) in sides.into_iter().filter(|(.., exists)| *exists && limit > 0) {
            reply =
                reply.with("link", format!("<{start}limit={limit}&offset={offset}>;rel=\"{side}\";type=\"{media}\""));
        }
        if is_counted { reply.with("ngsild-results-count", total.to_string()) } else { reply }
    }
}

/// Names the context in a header, or else in the body or each of its elements.
pub(super) fn reply(status: u16, media: &str, context: &Context, mut body: Value) -> Reply {
    if media == JSON {
        return context.link().into_iter().fold(typed(status, media, &body), |reply, link| reply.with("link", link));
    }
    let objects = match &mut body {
        Value::Array(items) => items.as_mut_slice(),
        one => std::slice::from_mut(one),
    };
    objects.iter_mut().for_each(|object| object["@context"] = context.source.clone());
    typed(status, media, &body)
}
