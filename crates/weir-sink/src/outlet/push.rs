//! Notices in the shapes that Slack, Teams and ntfy take. Each uses only the fields that are shown as they are.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::{AUTHORIZATION, HeaderMap};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;
use weir_core::{Context, Error, Result};

use super::{Appetite, Failure, Letter, Outlet, Parcel};
use crate::grants::{Secret, Text, Vault};
use crate::http::{self, Http};

/// Within Slack's 3,000 characters, and ntfy's 4,096 bytes.
const MOST_BODY_BYTES: usize = 2900;
const SLACK_HEADER_BYTES: usize = 147;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ChatSettings {
    url: Secret,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NtfySettings {
    url: Text,
    topic: Text,
    token: Option<Secret>,
    priority: Option<u8>,
    #[serde(default)]
    headers: BTreeMap<String, Text>,
}

pub(crate) enum Service {
    Slack,
    Teams,
    Ntfy { topic: String, priority: u8 },
}

struct Push {
    http: Http,
    url: Url,
    headers: HeaderMap,
    service: Service,
}

impl ChatSettings {
    pub fn open(&self, service: Service, vault: &mut Vault) -> Result<Box<dyn Outlet>> {
        let url = http::url(&Text::Secret(self.url.clone()), vault)?;
        Ok(Box::new(Push { http: Http::new(vault), url, headers: HeaderMap::new(), service }))
    }
}

impl NtfySettings {
    pub fn open(&self, vault: &mut Vault) -> Result<Box<dyn Outlet>> {
        let (url, topic, priority) =
            (http::url(&self.url, vault)?, vault.text(&self.topic)?, self.priority.unwrap_or(4));
        if url.path() != "/" {
            return Err(Error::invalid("url: give the server's address alone, and the topic under `topic`"));
        }
        if !(1..=64).contains(&topic.len()) || !topic.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(Error::invalid("topic: it takes up to 64 letters, digits, - and _"));
        }
        if !(1..=5).contains(&priority) {
            return Err(Error::invalid("priority: it goes from 1 to 5"));
        }
        let mut headers = http::headers(&self.headers, vault)?;
        if let Some(token) = &self.token {
            headers.insert(AUTHORIZATION, format!("Bearer {}", vault.secret(token)?).parse().or_invalid("token")?);
        }
        Ok(Box::new(Push { http: Http::new(vault), url, headers, service: Service::Ntfy { topic, priority } }))
    }
}

#[async_trait]
impl Outlet for Push {
    fn appetite(&self) -> Appetite {
        Appetite { most_changes: 10, pace: Duration::from_secs(1) }
    }

    async fn send(&mut self, parcel: &Parcel) -> Result<Option<String>, Failure> {
        let letter = parcel.letter(true)?;
        let body = match &self.service {
            Service::Slack => slack(&letter),
            Service::Teams => teams(&letter),
            Service::Ntfy { topic, priority } => json!({
                "topic": topic,
                "title": letter.title,
                "message": cut(&letter.body, MOST_BODY_BYTES),
                "priority": if letter.is_firing { *priority } else { 3.min(*priority) },
            }),
        };
        self.http.post(&self.url, self.headers.clone(), body.to_string()).await.map(|()| None)
    }
}

fn cut(text: &str, most_bytes: usize) -> String {
    if text.len() <= most_bytes {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(most_bytes)])
    }
}

fn slack(Letter { title, body, .. }: &Letter) -> Value {
    let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let plain = |text: &str, most| json!({"type": "plain_text", "text": cut(&escaped(text), most), "emoji": false});
    json!({
        // What a phone's notification shows.
        "text": escaped(title),
        "mrkdwn": false,
        "parse": "none",
        "unfurl_links": false,
        "unfurl_media": false,
        "blocks": [
            {"type": "header", "text": plain(title, SLACK_HEADER_BYTES)},
            {"type": "section", "text": plain(body, MOST_BODY_BYTES)},
        ],
    })
}

/// A `TextRun` has no Markdown. It does expand `{{DATE(…)}}`, so such braces are parted between two runs.
fn teams(Letter { title, body, .. }: &Letter) -> Value {
    let paragraph = |text: &str, weight: &str| {
        let parted = text.replace("{{DATE", "{\0{DATE").replace("{{TIME", "{\0{TIME");
        let runs: Value =
            parted.split('\0').map(|run| json!({"type": "TextRun", "text": run, "weight": weight})).collect();
        json!({"type": "RichTextBlock", "inlines": runs})
    };
    let body = cut(body, MOST_BODY_BYTES);
    let lines = body.lines().filter(|line| !line.is_empty()).take(50).map(|line| paragraph(line, "default"));
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": std::iter::once(paragraph(title, "bolder")).chain(lines).collect::<Value>(),
    });
    json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card}]})
}
