//! ODCS writes date formats in the JDK's letters; chrono reads strftime's.

use chrono::format::{Item, StrftimeItems};

pub(crate) fn translate(pattern: &str) -> Result<Vec<Item<'static>>, String> {
    let strftime = if pattern.contains('%') { pattern.to_owned() } else { to_strftime(pattern)? };
    StrftimeItems::new(&strftime).parse_to_owned().map_err(|_| "it is not a date pattern".to_owned())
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
