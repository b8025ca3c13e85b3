//! Numbers and lengths of time in reasons.

use std::time::Duration;

/// Four digits are enough for what was worked out, and more would only show the noise of floats.
pub fn rough(number: f64) -> f64 {
    format!("{number:.3e}").parse().unwrap_or(number)
}

/// Its two largest units.
pub fn lasting(seconds: f64) -> String {
    let length = Duration::try_from_secs_f64(seconds + 5e-7).unwrap_or_default();
    let (whole, units) = (length.as_micros(), [86_400_000_000, 3_600_000_000, 60_000_000, 1_000_000, 1000, 1]);
    let parts = units
        .into_iter()
        .zip(["d", "h", "m", "s", "ms", "us"])
        .scan(whole, |rest, (unit, name)| Some((std::mem::replace(rest, *rest % unit) / unit, name)));
    let shown = parts.skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
    match shown.map(|(count, name)| format!("{count}{name}")).collect::<Vec<_>>() {
        parts if parts.is_empty() => "0s".to_owned(),
        parts => parts.join(" "),
    }
}
