//! ECMA-262 patterns, matched in linear time wherever the pattern allows it.

/// An unanchored ECMA-262 regular expression.
#[derive(Debug, Clone)]
pub struct Pattern {
    source: String,
    engine: Engine,
}

#[derive(Debug, Clone)]
enum Engine {
    Linear(regex::Regex),
    /// Look-around and back-references need backtracking.
    Backtracking(regress::Regex),
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, String> {
        // Property escapes mean what users intend only in Unicode mode, which is too strict for other patterns.
        let flags = if source.contains(r"\p{") || source.contains(r"\P{") { "u" } else { "" };
        let reference = regress::Regex::with_flags(source, flags).map_err(|error| error.to_string())?;
        let linear = in_linear_syntax(source).and_then(|translated| regex::Regex::new(&translated).ok());
        Ok(Self { source: source.to_owned(), engine: linear.map_or(Engine::Backtracking(reference), Engine::Linear) })
    }

    pub fn as_str(&self) -> &str {
        &self.source
    }

    pub fn is_match(&self, text: &str) -> bool {
        match &self.engine {
            Engine::Linear(regex) => regex.is_match(text),
            Engine::Backtracking(regex) => regex.find(text).is_some(),
        }
    }
}

/// Rewrites the constructs that the `regex` crate reads differently. `None` where it has no equal.
fn in_linear_syntax(source: &str) -> Option<String> {
    const SPACE: &str = r"\t-\r \u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff";
    if source.contains("[]") || source.contains("[^]") || source.contains("--") {
        return None;
    }
    let mut translated = String::new();
    let mut in_class = false;
    let mut chars = source.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => match chars.next()? {
                'd' => translated += "[0-9]",
                'D' => translated += "[^0-9]",
                'w' => translated += "[0-9A-Za-z_]",
                'W' => translated += "[^0-9A-Za-z_]",
                's' => translated += &format!("[{SPACE}]"),
                'S' => translated += &format!("[^{SPACE}]"),
                boundary @ ('b' | 'B') if !in_class => translated += &format!(r"(?-u:\{boundary})"),
                same @ ('n' | 'r' | 't' | 'f' | 'v' | 'x' | 'u' | 'p' | 'P') => translated.extend(['\\', same]),
                other if other.is_alphanumeric() => return None,
                literal => translated += &regex::escape(&literal.to_string()),
            },
            '[' | '&' | '~' if in_class => translated.extend(['\\', c]),
            '.' if !in_class => translated += r"[^\n\r\u2028\u2029]",
            _ => {
                in_class = c == '[' || (in_class && c != ']');
                translated.push(c);
            }
        }
    }
    Some(translated)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_an_ecma_engine() {
        let patterns = [
            r"^PLT",
            r"^B\d{3}$",
            r"^\w+$",
            r"\bB0",
            r"^[\d\-x]+$",
            r"^a.b$",
            r"^[a&&b]$",
            r"^\S+\s\S+$",
            r"^[^\W]+$",
            r"^(?!PLT).+",
            r"^(.)\1$",
            r"^[[a]$",
            r"\<",
            r"a{,2}",
        ];
        let texts = ["PLT-77", "B042", "B٤٢٣", "été", "a\rb", "a.b", "&", "a\u{a0}b", "aa", "[", "<", "1-x", "B042\n"];
        for source in patterns {
            let (pattern, reference) = (Pattern::new(source).unwrap(), regress::Regex::new(source).unwrap());
            for text in texts {
                assert_eq!(pattern.is_match(text), reference.find(text).is_some(), "{source} on {text:?}");
            }
        }
    }

    #[test]
    fn nested_repeats_do_not_backtrack() {
        assert!(!Pattern::new(r"^(\w+\s?)+$").unwrap().is_match(&format!("{}!", "a".repeat(5000))));
    }
}
