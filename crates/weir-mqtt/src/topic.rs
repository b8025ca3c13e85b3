//! Topic names and filters.

use weir_core::{Error, Result, text};

/// A topic below this, on Weir's own listener, names a stream.
pub const STREAMS: &str = "weir/";

fn is_text(topic: &str) -> bool {
    (1..=u16::MAX.into()).contains(&topic.len()) && !topic.contains('\0')
}

pub fn is_name(topic: &str) -> bool {
    is_text(topic) && rumqttc::valid_topic(topic)
}

pub fn check_filter(filter: &str) -> Result<()> {
    (is_text(filter) && rumqttc::valid_filter(filter)).then_some(()).ok_or_else(|| {
        Error::invalid(format!("`{}` is not a topic filter", text::clipped(filter)))
            .hint("`+` stands for one whole level, and `#` at the end for any number")
    })
}

pub fn matches(filter: &str, topic: &str) -> bool {
    if topic.starts_with('$') && filter.starts_with(['+', '#']) {
        return false;
    }
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        match (wanted, levels.next()) {
            ("#", _) => return true,
            (_, Some(level)) if wanted == "+" || wanted == level => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

/// Whether some topic matches both.
pub fn overlap(one: &str, other: &str) -> bool {
    let (mut ones, mut others) = (one.split('/'), other.split('/'));
    loop {
        match (ones.next(), others.next()) {
            (Some("#"), _) | (_, Some("#")) | (None, None) => return matches("#", one) == matches("#", other),
            (Some(a), Some(b)) if a == b || a == "+" || b == "+" => {}
            _ => return false,
        }
    }
}

/// Any text as one level of a topic.
pub fn as_level(text: &str) -> String {
    let escaped = |c: char| match c {
        '/' | '+' | '#' | '%' | '$' | '\0'..='\x1f' | '\x7f'..='\u{9f}' => format!("%{:02X}", c as u32),
        _ => c.to_string(),
    };
    text.chars().map(escaped).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_match_level_by_level() {
        for (filter, topic) in
            [("a/#", "a"), ("a/#", "a/b/c"), ("+/+", "/b"), ("a/+", "a/"), ("#", "é"), ("$S/#", "$S/a")]
        {
            assert!(matches(filter, topic), "{filter} {topic}");
        }
        for (filter, topic) in [("a/+", "a"), ("a/+", "a/b/c"), ("+", "/b"), ("a", "A"), ("#", "$S/a"), ("a/b", "a")] {
            assert!(!matches(filter, topic), "{filter} {topic}");
        }
        assert!(overlap("o/+/flow", "o/a/#") && !overlap("o/+", "o/a/b") && !overlap("#", "$SYS/#"));
        assert!(["a#", "a/#/b", "a+", ""].iter().all(|filter| check_filter(filter).is_err()));
    }
}
