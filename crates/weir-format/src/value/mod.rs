//! Reads one cell's text as a number or a time. Nothing here guesses: a cell with two readings is a fault.

pub(crate) mod number;
pub(crate) mod time;
pub(crate) mod time_pattern;

/// Why a cell cannot be read, as the end of a sentence that starts with the value.
pub type Problem = std::borrow::Cow<'static, str>;

pub fn boolean(text: &str) -> Result<bool, Problem> {
    let is_any = |spellings: [&str; 6]| spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(text.trim()));
    match () {
        () if is_any(["true", "1", "t", "yes", "y", "on"]) => Ok(true),
        () if is_any(["false", "0", "f", "no", "n", "off"]) => Ok(false),
        () => Err("is not true or false".into()),
    }
}
