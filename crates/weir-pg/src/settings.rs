//! What `SHOW` says and `SET` takes. A setting that would change an answer is refused, never ignored.

use std::collections::BTreeMap;
use std::time::Duration;

use weir_core::text;
use weir_engine::Session;

use crate::wire::{NOT_SUPPORTED, Refusal};

pub(crate) const VERSION: &str = "16.0";

/// Each has the other spellings that `SET` may give it. Clients are told the first nine when they connect.
const FIXED: [(&str, &str, &[&str]); 19] = [
    ("server_version", VERSION, &[]),
    ("server_encoding", "UTF8", &[]),
    ("client_encoding", "UTF8", &["utf-8", "unicode"]),
    ("DateStyle", "ISO, MDY", &["iso", "iso, dmy", "iso, ymd"]),
    ("IntervalStyle", "postgres", &[]),
    ("TimeZone", "UTC", &["etc/utc", "gmt", "+00:00", "0", "local"]),
    ("integer_datetimes", "on", &[]),
    ("standard_conforming_strings", "on", &["true"]),
    ("is_superuser", "off", &[]),
    ("server_version_num", "160000", &[]),
    ("search_path", "public", &["$user, public", "public, $user", "public, pg_catalog"]),
    ("transaction_isolation", "read committed", &[]),
    ("default_transaction_isolation", "read committed", &[]),
    ("transaction_read_only", "on", &["true"]),
    ("default_table_access_method", "heap", &[]),
    ("bytea_output", "hex", &[]),
    ("max_identifier_length", "255", &[]),
    ("max_index_keys", "32", &[]),
    ("lc_collate", "C", &[]),
];

/// These have no bearing on what a query gives.
const FREE: [&str; 8] = [
    "application_name",
    "client_min_messages",
    "default_transaction_read_only",
    "extra_float_digits",
    "idle_in_transaction_session_timeout",
    "jit",
    "lock_timeout",
    "statement_timeout",
];

pub(crate) struct Settings {
    pub user: String,
    pub database: String,
    free: BTreeMap<&'static str, String>,
}

impl Settings {
    pub fn new(session: &Session, application: Option<String>) -> Self {
        let free = application.map(|name| (FREE[0], name)).into_iter().collect();
        Self { user: session.holder().0.to_owned(), database: session.tenant_name().to_owned(), free }
    }

    pub fn fixed() -> impl Iterator<Item = (&'static str, &'static str)> {
        FIXED.iter().map(|(name, value, _)| (*name, *value))
    }

    pub fn announced() -> impl Iterator<Item = (String, String)> {
        Self::fixed().take(9).map(|(name, value)| (name.to_owned(), value.to_owned()))
    }

    pub fn show(&self, name: &str) -> Result<String, Refusal> {
        match (FIXED.iter().find(|fixed| fixed.0.eq_ignore_ascii_case(name)), FREE.contains(&name)) {
            (Some((_, value, _)), _) => Ok((*value).to_owned()),
            (None, true) => Ok(self.free.get(name).cloned().unwrap_or_default()),
            (None, false) => Err(Refusal::new("42704", format!("there is no setting `{}`", text::clipped(name)))),
        }
    }

    /// `None` is the default.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), Refusal> {
        if name == "all" {
            self.free.clear();
        } else if let Some(free) = FREE.into_iter().find(|free| *free == name) {
            if free == "statement_timeout" && value.is_some_and(|value| duration(value).is_none()) {
                return Err(Refusal::new("22023", "statement_timeout takes milliseconds, or a time such as '30s'"));
            }
            self.free.insert(free, value.unwrap_or_default().to_owned());
        } else {
            let current = self.show(name)?;
            let spellings = FIXED.iter().filter(|fixed| fixed.0.eq_ignore_ascii_case(name)).flat_map(|fixed| fixed.2);
            let mut same = spellings.copied().chain([current.as_str()]);
            if value.is_some_and(|value| !same.any(|spelling| spelling.eq_ignore_ascii_case(value))) {
                let refusal = Refusal::new(NOT_SUPPORTED, format!("{name} is always {current} here"));
                return Err(if name == "timezone" { refusal.hint("use `at time zone` in the query") } else { refusal });
            }
        }
        Ok(())
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        duration(self.free.get("statement_timeout")?).filter(|limit| !limit.is_zero())
    }
}

fn duration(text: &str) -> Option<Duration> {
    text.parse().map(Duration::from_millis).ok().or_else(|| humantime::parse_duration(text).ok())
}
