//! ODCS writes date formats in the JDK's letters; chrono reads strftime's.

use chrono::format::{Item, StrftimeItems};

const MOST_SPELLINGS: usize = 32;

/// Each spelling that the pattern allows, the fullest first.
pub(crate) fn translate(pattern: &str) -> Result<Vec<Vec<Item<'static>>>, String> {
    let spellings = if pattern.contains('%') { vec![pattern.to_owned()] } else { spellings(pattern)? };
    let items = spellings.iter().map(|strftime| StrftimeItems::new(strftime).parse_to_owned());
    items.collect::<Result<_, _>>().map_err(|_| "it is not a date pattern".to_owned())
}

/// A section in square brackets is optional, as in `HH:mm[:ss]`.
fn spellings(pattern: &str) -> Result<Vec<String>, String> {
    let (mut open, mut done) = (vec![pattern.to_owned()], Vec::new());
    while let Some(pattern) = open.pop() {
        let is_unquoted = |at: &usize| pattern[..*at].matches('\'').count() % 2 == 0;
        let close = pattern.match_indices(']').map(|(at, _)| at).find(is_unquoted);
        let start = close.and_then(|close| pattern[..close].rmatch_indices('[').map(|(at, _)| at).find(is_unquoted));
        match start.zip(close) {
            Some((start, close)) => {
                let (before, after) = (&pattern[..start], &pattern[close + 1..]);
                open.extend([[before, after].concat(), [before, &pattern[start + 1..close], after].concat()]);
            }
            None => done.push(to_strftime(&pattern)?),
        }
        if open.len() + done.len() > MOST_SPELLINGS {
            return Err("it has too many optional sections".to_owned());
        }
    }
    Ok(done)
}

fn to_strftime(pattern: &str) -> Result<String, String> {
    let mut translated = String::new();
    let mut chars = pattern.chars().peekable();
    while let Some(letter) = chars.next() {
        if letter == '\'' {
            translated.extend(chars.by_ref().take_while(|c| *c != '\''));
            continue;
        }
        if !letter.is_ascii_alphabetic() || letter == 'T' {
            translated.push(letter);
            continue;
        }
        let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&letter)).count();
        // People write `YYYY-MM-DD`, and never mean the JDK's week year and day of the year by it.
        let specifier = match (letter, count) {
            ('y' | 'u' | 'Y', 2) => "%y",
            ('y' | 'u' | 'Y', _) => "%Y",
            ('M' | 'L', 1..=2) => "%m",
            ('M' | 'L', _) => "%B",
            ('D', 3) => "%j",
            ('d' | 'D', _) => "%d",
            ('E', _) => "%A",
            ('H', _) => "%H",
            ('h', _) => "%I",
            ('a', _) => "%p",
            ('m', _) => "%M",
            ('s', _) => "%S",
            ('S', _) if translated.ends_with('.') => {
                translated.pop();
                "%.f"
            }
            ('S', 3) => "%3f",
            ('S', 6) => "%6f",
            ('S', 9) => "%9f",
            ('X' | 'x' | 'Z', _) => "%#z",
            _ => return Err(format!("Weir does not read `{}`", letter.to_string().repeat(count))),
        };
        translated.push_str(specifier);
    }
    Ok(translated)
}
