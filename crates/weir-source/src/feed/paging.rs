//! How one page leads to the next.

use http::HeaderMap;
use serde::{Deserialize, Serialize};
use url::Url;
use weir_core::{Context, Error, Result};

use crate::mapping::{Part, Pick};

/// Has one of `link`, `link_header`, `page`, `offset` and `token`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Paging {
    /// Where a page has the URL of the next.
    link: Option<Pick>,
    #[serde(default)]
    link_header: bool,
    /// The parameter that numbers pages.
    page: Option<String>,
    /// The parameter that counts the records to leave out.
    offset: Option<String>,
    /// The first page's number or offset.
    start: Option<u64>,
    /// Where a page has the value of `parameter` for the next.
    token: Option<Pick>,
    parameter: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Place {
    Link(String),
    Parameter(String, String),
}

pub(super) struct Page<'a> {
    pub url: &'a Url,
    pub headers: &'a HeaderMap,
    /// With its number of records, if it was read as JSON.
    pub content: Option<(Part<'a>, usize)>,
}

impl Paging {
    pub fn check(&self) -> Result<()> {
        let ways =
            [self.link.is_some(), self.link_header, self.page.is_some(), self.offset.is_some(), self.token.is_some()];
        if ways.iter().filter(|is_set| **is_set).count() != 1 {
            return Err(Error::invalid("paging: give exactly one of link, link_header, page, offset and token"));
        }
        match self.token.is_some() == self.parameter.is_some() {
            true => Ok(()),
            false => Err(Error::invalid("paging: `token` and `parameter` go together")),
        }
    }

    pub fn needs_json(&self) -> bool {
        !self.link_header
    }

    /// The parameter of numbered pages, with its value at a place.
    pub fn count_at(&self, place: Option<&Place>) -> Option<(&str, u64)> {
        let name = self.page.as_ref().or(self.offset.as_ref())?;
        let count = match place {
            Some(Place::Parameter(own, count)) if own == name => count.parse().ok(),
            _ => None,
        };
        Some((name, count.or(self.start).unwrap_or(self.page.is_some().into())))
    }

    /// `None` after the last page. Numbered pages end at an empty one, since a server may send fewer than was asked.
    pub fn after(
        &self,
        place: Option<&Place>,
        page: &Page,
        follow: impl Fn(Url) -> Result<Url>,
    ) -> Result<Option<Place>> {
        let text_at = |path: &Option<Pick>| page.content?.0.text_at(path.as_ref()?);
        if let Some((name, count)) = self.count_at(place) {
            let records = page.content.map_or(0, |(_, records)| records as u64);
            let next = count.saturating_add(if self.page.is_some() { 1 } else { records });
            return Ok((records > 0).then(|| Place::Parameter(name.to_owned(), next.to_string())));
        }
        let next = match if self.link_header { next_in(page.headers) } else { text_at(&self.link) } {
            Some(link) => {
                Some(Place::Link(follow(page.url.join(&link).or_invalid("the link to the next page")?)?.into()))
            }
            None => self.parameter.clone().zip(text_at(&self.token)).map(|(name, token)| Place::Parameter(name, token)),
        };
        // Some servers answer the last page with the token that led to it.
        Ok(next.filter(|next| Some(next) != place))
    }
}

/// The target of `rel="next"`, as in RFC 8288.
fn next_in(headers: &HeaderMap) -> Option<String> {
    let links = headers.get_all(http::header::LINK).into_iter().filter_map(|value| value.to_str().ok());
    let is_next = |parameter: &str| {
        let (name, kinds) = parameter.split_once('=').unwrap_or_default();
        name.trim().eq_ignore_ascii_case("rel")
            && kinds.split([' ', '"', ',']).any(|it| it.eq_ignore_ascii_case("next"))
    };
    let mut links = links.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.split(';').any(is_next)).map(|(target, _)| target.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_link_is_found_among_others() {
        let next = |value: &str| next_in(&HeaderMap::from_iter([(http::header::LINK, value.parse().unwrap())]));
        assert_eq!(
            next(r#"</?p=1>; rel="prev", </?p=3&f=a,b;c>; title="x"; REL="last next""#).unwrap(),
            "/?p=3&f=a,b;c"
        );
        assert_eq!(next("</2>;rel=next, </9>;rel=last").unwrap(), "/2");
        assert_eq!(next(r#"</next>; rel="first"; title="next""#), None);
    }
}
