use std::borrow::Cow;

use weir_contract::DecimalMark;

use super::Problem;

const NOT_A_NUMBER: Problem = Cow::Borrowed("is not a number");
const AMBIGUOUS: Problem = Cow::Borrowed(
    "may hold a decimal mark or a thousands separator; set `read.decimal` to `point` or `comma` in the contract",
);
const OPEN_POINT: Problem = Cow::Borrowed(
    "may hold a decimal point or a thousands point; the latter needs `read.decimal: comma` and a delimiter such as `;`",
);

/// What a single mark before exactly three digits means, as in `1,234`. Every other use of a mark is plain.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Meaning {
    Decimal,
    Thousands,
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Marks {
    comma: Meaning,
    point: Meaning,
}

impl Marks {
    pub const STANDARD: Self = Self { comma: Meaning::Unknown, point: Meaning::Decimal };

    pub fn new(declared: Option<DecimalMark>, delimiter: Option<char>) -> Self {
        let (comma, point) = match (declared, delimiter) {
            (Some(DecimalMark::Point), _) => (Meaning::Thousands, Meaning::Decimal),
            // Those who write decimal commas do not separate by commas or write JSON; this may be another sender.
            (Some(DecimalMark::Comma), Some(',') | None) => (Meaning::Decimal, Meaning::Unknown),
            (Some(DecimalMark::Comma), _) => (Meaning::Decimal, Meaning::Thousands),
            // Spreadsheets separate by semicolons exactly where the comma is the decimal mark.
            (None, Some(';')) => (Meaning::Decimal, Meaning::Decimal),
            (None, _) => return Self::STANDARD,
        };
        Self { comma, point }
    }
}

#[inline]
pub fn float(text: &str, marks: Marks) -> Result<f64, Problem> {
    let value: f64 = match fast_float2::parse(text) {
        Ok(value) if marks.point == Meaning::Decimal => value,
        _ => fast_float2::parse(plain(text, marks)?).map_err(|_| NOT_A_NUMBER)?,
    };
    if value.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) {
        return Err("is too large for a 64-bit number".into());
    }
    Ok(value)
}

/// Takes `60.0` and `1e3` too, as many exports write whole numbers.
#[inline]
pub fn integer(text: &str, marks: Marks) -> Result<i128, Problem> {
    text.parse::<i64>().map(i128::from).or_else(|_| decimal(text, 0, marks))
}

/// The exact value times ten to the `scale`.
pub(crate) fn decimal(text: &str, scale: u8, marks: Marks) -> Result<i128, Problem> {
    let unreadable = || if scale == 0 { "is not an integer".into() } else { NOT_A_NUMBER };
    // Where either mark may be the decimal one, `15.000` as a whole number is as likely fifteen thousand.
    let is_open = scale == 0 && marks.comma == Meaning::Decimal && marks.point == Meaning::Decimal;
    let marks = if is_open { Marks { point: Meaning::Unknown, ..marks } } else { marks };
    let text = plain(text, marks).map_err(|problem| if problem == NOT_A_NUMBER { unreadable() } else { problem })?;
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((&text, "0"));
    let exponent: i16 = exponent.parse().map_err(|_| unreadable())?;
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(unreadable());
    }
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Ok(0);
    }
    let shift = i64::from(exponent) + i64::from(scale) + whole.len() as i64 - significant.len() as i64;
    let Ok(shift) = u32::try_from(shift) else {
        return Err(if scale == 0 { unreadable() } else { format!("has more than {scale} decimal places").into() });
    };
    let value = significant.parse::<i128>().ok().and_then(|value| value.checked_mul(10_i128.checked_pow(shift)?));
    value.map(|value| if mantissa.starts_with('-') { -value } else { value }).ok_or("has too many digits".into())
}

/// The number with no grouping, and a point for its decimal mark.
fn plain(text: &str, marks: Marks) -> Result<String, Problem> {
    const GROUPING: [char; 7] = [',', '.', ' ', '\u{a0}', '\u{202f}', '\'', '’'];
    let text = text.trim().replace('−', "-");
    let groups_well = |whole: &str| {
        let mut groups = whole.trim_start_matches(['-', '+']).split(GROUPING);
        let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
        groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
            && groups.all(|group| group.len() == 3 && is_digits(group))
    };
    let decimal_at = match text.rfind([',', '.']) {
        None => None,
        Some(at) if text[..at].contains(&text[at..=at]) => None,
        Some(at) if text[..at].contains(GROUPING) || !groups_well(&text) => Some(at),
        Some(at) => match if &text[at..=at] == "," { marks.comma } else { marks.point } {
            Meaning::Decimal => Some(at),
            Meaning::Thousands => None,
            Meaning::Unknown if marks.comma == Meaning::Decimal => return Err(OPEN_POINT),
            Meaning::Unknown => return Err(AMBIGUOUS),
        },
    };
    let (whole, fraction) = text.split_at(decimal_at.unwrap_or(text.len()));
    if whole.contains(GROUPING) && !groups_well(whole) {
        return Err(NOT_A_NUMBER);
    }
    Ok(whole.replace(GROUPING, "") + &fraction.replace(',', "."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_spellings_read_or_say_why_not() {
        let read = |text| float(text, Marks::STANDARD);
        for (text, value) in
            [("2,6", 2.6), (" 1,234.5", 1234.5), ("1.234,5", 1234.5), ("0,123", 0.123), ("−1 000", -1e3)]
        {
            assert_eq!(read(text), Ok(value), "{text}");
        }
        assert_eq!(read("3.5e-12"), Ok(3.5e-12));
        assert_eq!(read("1,234"), Err(AMBIGUOUS));
        assert_eq!(read("1.2.3"), Err(NOT_A_NUMBER));
        assert_eq!(float("1,234", Marks::new(None, Some(';'))), Ok(1.234));
        assert_eq!(float("1.234", Marks::new(Some(DecimalMark::Comma), Some(';'))), Ok(1234.0));
    }

    #[test]
    fn integers_and_decimals_are_exact() {
        let marks = Marks::STANDARD;
        assert_eq!(integer("9007199254740993.0", marks), Ok(9_007_199_254_740_993));
        assert_eq!(integer("-1.5e3", marks), Ok(-1500));
        assert!(integer("1.5", marks).is_err() && integer("1e99", marks).is_err() && integer("-", marks).is_err());
        assert_eq!(integer("15.000", Marks::new(None, Some(';'))), Err(OPEN_POINT));
        assert_eq!(decimal("0.10", 3, marks), Ok(100));
        assert_eq!(decimal("0.125", 2, marks), Err("has more than 2 decimal places".into()));
    }
}
