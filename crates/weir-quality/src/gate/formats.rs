//! The string formats that Weir checks.

use std::net::{Ipv4Addr, Ipv6Addr};

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, NaiveDate, NaiveTime};

type Checker = fn(&str) -> bool;

const FORMATS: [(&str, Checker); 12] = [
    ("email", is_email),
    ("uuid", |text| text.len() == 36 && uuid::Uuid::try_parse(text).is_ok()),
    ("uri", is_uri),
    ("url", is_uri),
    ("hostname", is_hostname),
    ("ipv4", |text| text.parse::<Ipv4Addr>().is_ok()),
    ("ipv6", |text| text.parse::<Ipv6Addr>().is_ok()),
    ("date", |text| text.len() == 10 && text.parse::<NaiveDate>().is_ok()),
    ("date-time", |text| DateTime::parse_from_rfc3339(text).is_ok()),
    ("time", |text| {
        text.parse::<NaiveTime>().is_ok() || DateTime::parse_from_rfc3339(&format!("2000-01-01T{text}")).is_ok()
    }),
    ("json", |text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()),
    ("byte", |text| BASE64_STANDARD.decode(text).is_ok()),
];

pub(super) fn checker(name: &str) -> Option<Checker> {
    FORMATS.iter().find(|(known, _)| *known == name).map(|(_, checker)| *checker)
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    FORMATS.iter().map(|(name, _)| *name)
}

fn is_uri(text: &str) -> bool {
    !text.contains(char::is_whitespace) && url::Url::parse(text).is_ok()
}

fn is_email(text: &str) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && !word.contains(|c: char| c.is_whitespace() || "@\"(),:;<>[]\\".contains(c));
    text.rsplit_once('@').is_some_and(|(local, host)| local.split('.').all(is_word) && is_hostname(host))
}

fn is_hostname(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_alphanumeric() || c == '-')
    };
    text.len() <= 253 && text.split('.').all(is_label)
}
