use weir_core::{Error, Result, text};

const MOST_BYTES: usize = 65_536;
const MOST_NESTING: usize = 32;

/// Terms joined by `;` for "and", which binds more tightly, and by other signs for "or", with parentheses.
#[derive(Debug, Clone)]
pub enum Logic<T> {
    One(T),
    All(Vec<Self>),
    Any(Vec<Self>),
}

impl<T> Logic<T> {
    pub(super) fn parse(text: &str, or_signs: &str, term: &dyn Fn(&str) -> Result<T>) -> Result<Self> {
        match text.len() > MOST_BYTES {
            true => Err(Error::invalid(format!("a query has more than {MOST_BYTES} bytes"))),
            false => Self::parse_within(text, or_signs, term, MOST_NESTING),
        }
    }

    fn parse_within(text: &str, or_signs: &str, term: &dyn Fn(&str) -> Result<T>, levels: usize) -> Result<Self> {
        let (text, inner) = (text.trim(), |part: &str, levels| Self::parse_within(part, or_signs, term, levels));
        for (signs, join) in [(or_signs, Self::Any as fn(_) -> _), (";", Self::All)] {
            let parts = split(text, signs)?;
            if parts.len() > 1 {
                return parts.into_iter().map(|part| inner(part, levels)).collect::<Result<_>>().map(join);
            }
        }
        match text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            Some(_) if levels == 0 => Err(Error::invalid(format!("a query has more than {MOST_NESTING} levels"))),
            Some(grouped) => inner(grouped, levels - 1),
            None if text.is_empty() => Err(Error::invalid("a query has an empty term")),
            None => term(text).map(Self::One),
        }
    }

    pub fn holds(&self, test: &dyn Fn(&T) -> bool) -> bool {
        match self {
            Self::One(term) => test(term),
            Self::All(parts) => parts.iter().all(|part| part.holds(test)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(test)),
        }
    }

    /// Lists of keys. Whatever meets this has at least one key of each list.
    pub(super) fn needs<K>(&self, keys_of: &dyn Fn(&T) -> Option<Vec<K>>) -> Vec<Vec<K>> {
        match self {
            Self::One(term) => keys_of(term).into_iter().collect(),
            Self::All(parts) => parts.iter().flat_map(|part| part.needs(keys_of)).collect(),
            Self::Any(parts) => {
                let each: Option<Vec<_>> = parts.iter().map(|part| part.needs(keys_of).into_iter().next()).collect();
                each.map(|lists| lists.into_iter().flatten().collect()).into_iter().collect()
            }
        }
    }
}

/// Cuts at those of the signs that are outside quotes and brackets.
pub(super) fn split<'a>(text: &'a str, signs: &str) -> Result<Vec<&'a str>> {
    let (mut parts, mut start, mut depth, mut quote, mut is_escaped) = (Vec::new(), 0, 0_i32, None, false);
    let mut previous = ' ';
    for (at, sign) in text.char_indices() {
        match (quote, sign) {
            _ if std::mem::take(&mut is_escaped) => {}
            (_, '\\') => is_escaped = true,
            (Some(open), _) => quote = quote.filter(|_| sign != open),
            // Within a word it is an apostrophe.
            (None, '"' | '\'') if !previous.is_alphanumeric() => quote = Some(sign),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') if depth >= 0 => depth -= 1,
            (None, _) if depth == 0 && signs.contains(sign) => {
                parts.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
        previous = sign;
    }
    parts.push(&text[start..]);
    match depth == 0 && quote.is_none() {
        true => Ok(parts),
        false => Err(Error::invalid(format!("`{}` has a bracket or a quote with no partner", text::clipped(text)))),
    }
}
