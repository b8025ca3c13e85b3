//! Finds the records in a JSON array, or in objects that follow one another, without parsing them.

use std::ops::Range;

use weir_core::{Error, Result};

#[derive(Debug, Default)]
pub(crate) struct Boundaries {
    in_array: bool,
}

impl Boundaries {
    /// The complete records in `bytes`, and how many bytes that uses up.
    pub fn find(&mut self, bytes: &[u8], is_whole: bool) -> Result<(Vec<Range<usize>>, usize)> {
        let (mut records, mut at) = (Vec::new(), 0);
        while let Some(byte) = bytes.get(at) {
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' | b',' => at += 1,
                b'[' if !self.in_array => (self.in_array, at) = (true, at + 1),
                b']' if self.in_array => (self.in_array, at) = (false, at + 1),
                _ => match self.record_length(&bytes[at..]) {
                    Some(length) => {
                        records.push(at..at + bytes[at..at + length].trim_ascii_end().len());
                        at += length;
                    }
                    None if is_whole => {
                        records.push(at..bytes.trim_ascii_end().len());
                        return Ok((records, bytes.len()));
                    }
                    None => break,
                },
            }
        }
        if is_whole && self.in_array {
            return Err(Error::invalid("the JSON array is never closed").hint("the data may have been cut short"));
        }
        Ok((records, at))
    }

    /// A record whose brackets do not balance ends where the next line starts an object in the same column.
    fn record_length(&self, bytes: &[u8]) -> Option<usize> {
        let (mut depth, mut in_string, mut escaped, mut last_sign) = (0_usize, false, false, b' ');
        for (at, byte) in bytes.iter().enumerate() {
            match byte {
                b'\n' if in_string || (depth == 0 && at > 0) => return Some(at),
                b'\n' if depth == 1 && last_sign != b':' && *bytes.get(at + 1)? == b'{' => return Some(at),
                _ if escaped => escaped = false,
                b'\\' if in_string => escaped = true,
                b'"' => in_string = !in_string,
                _ if in_string => {}
                b'{' | b'[' => depth += 1,
                b',' | b']' if depth == 0 && at > 0 && self.in_array => return Some(at),
                b'}' | b']' if depth == 1 => return Some(at + 1),
                b'}' | b']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            last_sign = if byte.is_ascii_whitespace() { last_sign } else { *byte };
        }
        None
    }
}
