//! When a scheduled pipeline, rule or check runs.

use chrono::DateTime;
use chrono_tz::Tz;
use croner::Cron;
use serde::{Deserialize, Serialize};
use weir_core::{Context, Error, Result, text};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// Five fields, or six with seconds first.
    pub cron: String,
    /// UTC, unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
}

impl Schedule {
    /// The first time after `micros`.
    pub fn next_after(&self, micros: i64) -> Result<i64> {
        let name = self.timezone.as_deref().unwrap_or("UTC");
        let zone: Tz = name.parse().map_err(|_| {
            Error::invalid(format!("`{name}` is not a time zone"))
                .hint(text::suggest(name, chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name())))
        })?;
        let cron: Cron = self.cron.parse().or_invalid(format_args!("`{}` is not a cron schedule", self.cron))?;
        let second = DateTime::from_timestamp(micros.div_euclid(1_000_000), 0).unwrap_or_default().with_timezone(&zone);
        let next = cron.find_next_occurrence(&second, false).or_invalid(format_args!("`{}` never comes", self.cron))?;
        Ok(next.timestamp_micros())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(cron: &str, after: &str) -> String {
        let schedule = Schedule { cron: cron.to_owned(), timezone: Some("Europe/Berlin".to_owned()) };
        let after = DateTime::parse_from_rfc3339(after).unwrap().timestamp_micros();
        weir_core::clock::to_rfc3339(schedule.next_after(after).unwrap())
    }

    #[test]
    fn a_daily_run_happens_once_on_both_days_when_the_clocks_change() {
        assert_eq!(next("30 2 * * *", "2026-03-28T12:00:00Z"), "2026-03-29T01:00:00Z");
        assert_eq!(next("30 2 * * *", "2026-10-24T12:00:00Z"), "2026-10-25T00:30:00Z");
        assert_eq!(next("30 2 * * *", "2026-10-25T00:30:00Z"), "2026-10-26T01:30:00Z");
    }
}
