//! A sender writes every object the same way, so all but the values can be compared as bytes and not parsed.

use wide::u8x16;

use super::{Token, parser};
use crate::cells::Kind;

/// The text around the values of an object that has been parsed in full.
#[derive(Default)]
pub(crate) struct Outline {
    /// Before each value, and then after the last.
    gaps: Vec<Box<[u8]>>,
    misses: usize,
    /// The values of the object that last fitted.
    pub values: Vec<Token>,
}

impl Outline {
    /// Whether `text` has the same keys, written the same way, and valid values.
    #[inline]
    pub fn fits(&mut self, text: &str) -> bool {
        let Some((last, gaps)) = self.gaps.split_last() else { return false };
        let (bytes, mut at) = (text.as_bytes(), 0);
        self.values.clear();
        for gap in gaps {
            if !starts_with(&bytes[at..], gap) {
                return false;
            }
            let Some((value, end)) = value_at(text, at + gap.len()) else { return false };
            self.values.push(value);
            at = end;
        }
        bytes.len() - at == last.len() && starts_with(&bytes[at..], last)
    }

    /// Told of each valid object that did not fit. It follows fewer and fewer of them, in case no two are alike,
    /// and says whether it followed this one.
    pub fn learn(&mut self, text: &str) -> bool {
        self.misses += 1;
        let gaps = self.misses.is_power_of_two().then(|| gaps_of(text)).flatten();
        gaps.map(|gaps| self.gaps = gaps).is_some()
    }
}

fn gaps_of(text: &str) -> Option<Vec<Box<[u8]>>> {
    let (mut parser, mut gaps, mut start) = (parser(text), Vec::new(), 0);
    let mut has_member = parser.next_object().ok()?.is_some();
    while has_member {
        let peek = parser.peek().ok()?;
        gaps.push(text.as_bytes()[start..parser.current_index()].into());
        Token::read(&mut parser, peek).ok()?;
        start = parser.current_index();
        has_member = parser.next_key().ok()?.is_some();
    }
    gaps.push(text.as_bytes()[start..].into());
    Some(gaps)
}

/// Gaps are a few words long, which is less than a call to compare them costs.
#[inline(always)]
fn starts_with(bytes: &[u8], gap: &[u8]) -> bool {
    let Some(bytes) = bytes.get(..gap.len()) else { return false };
    match gap.len() {
        0..8 => bytes.iter().zip(gap).all(|(a, b)| a == b),
        8..=16 => bytes.first_chunk::<8>() == gap.first_chunk() && bytes.last_chunk::<8>() == gap.last_chunk(),
        _ => bytes == gap,
    }
}

/// The value that starts at `start`, and where it ends. Plain strings and numbers need no parser.
#[inline(always)]
fn value_at(text: &str, start: usize) -> Option<(Token, usize)> {
    let bytes = text.as_bytes();
    let plain = match *bytes.get(start)? {
        b'"' => plain_string_end(bytes, start + 1).map(|end| (Token::InPlace(start + 1..end, Kind::Text), end + 1)),
        b'-' | b'0'..=b'9' => plain_number_end(bytes, start).map(|end| (Token::InPlace(start..end, Kind::Bare), end)),
        _ => None,
    };
    plain.or_else(|| parsed_value_at(text, start))
}

fn parsed_value_at(text: &str, start: usize) -> Option<(Token, usize)> {
    let mut parser = parser(text.get(start..)?);
    let peek = parser.peek().ok()?;
    let value = match Token::read(&mut parser, peek).ok()? {
        Token::InPlace(range, kind) => Token::InPlace(start + range.start..start + range.end, kind),
        unescaped => unescaped,
    };
    Some((value, start + parser.current_index()))
}

/// The closing quote, if no escape or control character comes first.
#[inline(always)]
fn plain_string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let special = loop {
        let Some(lanes) = bytes[at..].first_chunk().map(|lanes| u8x16::from_array(*lanes)) else {
            break at + bytes[at..].iter().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20))?;
        };
        let is_control = (lanes & u8x16::splat(0xe0)).simd_eq(u8x16::splat(0));
        match (lanes.simd_eq(u8x16::splat(b'"')) | lanes.simd_eq(u8x16::splat(b'\\')) | is_control).to_bitmask() {
            0 => at += 16,
            found => break at + found.trailing_zeros() as usize,
        }
    };
    (bytes[special] == b'"').then_some(special)
}

/// The end of a number with no exponent, as JSON allows it.
#[inline(always)]
fn plain_number_end(bytes: &[u8], start: usize) -> Option<usize> {
    let past_digits =
        |from: usize| Some(from + bytes[from..].iter().position(|it| !it.is_ascii_digit())?).filter(|end| *end > from);
    let first = start + usize::from(bytes[start] == b'-');
    let whole = past_digits(first).filter(|end| bytes[first] != b'0' || *end == first + 1)?;
    let end = if bytes[whole] == b'.' { past_digits(whole + 1)? } else { whole };
    (bytes[end] | 0x20 != b'e').then_some(end)
}
