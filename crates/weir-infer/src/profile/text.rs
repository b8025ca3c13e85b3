//! A profile for a terminal.

use std::fmt::{self, Display, Formatter};

use serde_json::Value;
use weir_core::text::{counted, grouped, printable};

use super::{ColumnProfile, Profile};

const LONGEST_VALUE: usize = 40;
const BAR_CELLS: u64 = 20;

impl Display for Profile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (rows, columns) = (counted(self.rows, "row"), counted(self.columns.len() as u64, "column"));
        write!(f, "{}: {rows}, {columns}", printable(&self.object))?;
        if self.malformed_rows > 0 {
            write!(f, "; {} cannot be read", counted(self.malformed_rows, "row"))?;
        }
        writeln!(f)?;
        self.columns.iter().try_for_each(|column| write!(f, "\n{column}"))?;
        if self.columns.iter().any(|column| !column.estimated.is_empty()) {
            writeln!(f, "\n~ marks an estimate. Every other figure is exact.")?;
        }
        Ok(())
    }
}

impl Display for ColumnProfile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (figures, about) = (&self.figures, |figure| if self.estimated.contains(&figure) { "~" } else { "" });
        let unit = self.unit.as_ref().map(|unit| format!(", {}", printable(unit))).unwrap_or_default();
        writeln!(f, "{} ({}{unit})", printable(&self.name), self.data_type)?;
        let mut line = |label: &str, text: String| writeln!(f, "  {label:<10} {text}");

        let mut counts = vec![grouped(self.values), format!("{} null", grouped(self.nulls))];
        counts.extend((self.faults > 0).then(|| format!("{} not of the type", grouped(self.faults))));
        counts.extend((self.not_finite > 0).then(|| format!("{} not finite", grouped(self.not_finite))));
        counts.extend(self.distinct.map(|distinct| format!("{}{} distinct", about("distinct"), grouped(distinct))));
        line("values", counts.join(", "))?;
        if self.sensitive {
            return line("sensitive", "its values are left out".to_owned());
        }
        if let Some((min, max)) = figures.min.as_ref().zip(figures.max.as_ref()) {
            line("range", format!("{} to {}", shown(min), shown(max)))?;
        }
        if let Some(mean) = figures.mean {
            let stddev = figures.stddev.map(|stddev| format!(", stddev {}", rounded(stddev))).unwrap_or_default();
            line("mean", rounded(mean) + &stddev)?;
        }
        if let Some(quartiles) = &figures.quartiles {
            let quartile =
                |value: &Value| about("quartiles").to_owned() + &value.as_f64().map_or_else(|| shown(value), rounded);
            line("quartiles", quartiles.each_ref().map(quartile).join(", "))?;
        }
        if let Some(lengths) = &figures.lengths {
            line("length", format!("{} to {}, mean {:.1}", lengths.min, lengths.max, lengths.mean))?;
        }
        if let Some(tallest) = figures.histogram.iter().map(|bin| bin.count).max() {
            let bar = |count: u64| " ▁▂▃▄▅▆▇█".chars().nth((count * 8).div_ceil(tallest.max(1)) as usize);
            let bars: String = figures.histogram.iter().filter_map(|bin| bar(bin.count)).collect();
            line("histogram", format!("{}|{bars}|", about("histogram")))?;
        }
        let common =
            figures.commonest.iter().map(|it| (shown(&it.value), about("commonest").to_owned() + &grouped(it.count)));
        if figures.quartiles.is_some() && !figures.commonest.is_empty() {
            let listed: Vec<_> = common.take(3).map(|(value, count)| format!("{value} ({count})")).collect();
            return line("commonest", listed.join(", "));
        }
        let width = common.clone().map(|(value, _)| value.chars().count()).max().unwrap_or(0);
        for (index, ((value, count), it)) in common.zip(&figures.commonest).enumerate() {
            let bar = "█".repeat((it.count * BAR_CELLS).div_ceil(self.values) as usize);
            line(if index == 0 { "commonest" } else { "" }, format!("{value:<width$} {bar} {count}"))?;
        }
        Ok(())
    }
}

fn shown(value: &Value) -> String {
    let Value::String(text) = value else { return value.to_string().trim_end_matches(".0").to_owned() };
    let start: String = text.chars().take(LONGEST_VALUE).collect();
    printable(&start) + if start.len() < text.len() { "…" } else { "" }
}

/// To six significant digits, or to a whole number if it has more.
fn rounded(number: f64) -> String {
    let short = if number.abs() >= 1e6 { Ok(number.round()) } else { format!("{number:.5e}").parse() };
    shown(&short.unwrap_or(number).into())
}
