//! The rows and scores of a join, without making it. Each input is read once, for its rows and faults by key, and the
//! figures follow exactly from those.

mod counts;
mod estimate;
mod join;
#[cfg(test)]
mod tests;

use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_contract::Dimension;
use weir_core::text::{self, counted, grouped};
use weir_core::{Error, Result};
use weir_format::Chunk;
use weir_quality::Gate;
use weir_quality::check::Scores;

use self::counts::Counts;
use self::join::{Joined, Matches};

pub struct Input {
    pub name: String,
    pub gate: Arc<Gate>,
    /// The columns that it is joined on.
    pub on: Vec<String>,
    pub chunks: Box<dyn Iterator<Item = Result<Chunk>> + Send>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Join {
    Inner,
    /// Every row of the first input is kept.
    Left,
    Full,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Forecast {
    pub rows: u128,
    pub scores: Scores,
    pub join: Join,
    pub inputs: Vec<InputForecast>,
    pub warnings: Vec<String>,
    /// What the scores leave out.
    pub notices: Vec<String>,
    /// By the formulas of Bonilla et al., which are for full joins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimates: Option<Scores>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InputForecast {
    pub name: String,
    pub rows: u64,
    /// Those with no null part.
    pub keys: u64,
    pub null_key_rows: u64,
    /// Rows with a key that some other input lacks.
    pub unmatched_rows: u64,
    pub most_rows_per_key: u64,
    pub scores: Scores,
}

impl FromStr for Join {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let join = [Self::Inner, Self::Left, Self::Full].into_iter().find(|it| it.name().eq_ignore_ascii_case(name));
        join.ok_or_else(|| Error::invalid("give inner, left or full"))
    }
}

impl Join {
    pub fn name(self) -> &'static str {
        ["inner", "left", "full"][self as usize]
    }

    /// Whether an input's rows stay though they match nothing.
    fn keeps(self, input: usize) -> bool {
        self == Self::Full || (self == Self::Left && input == 0)
    }
}

pub fn forecast(inputs: Vec<Input>, join: Join) -> Result<Forecast> {
    let width = inputs.first().map_or(0, |first| first.on.len());
    if inputs.len() < 2 || width == 0 || inputs.iter().any(|input| input.on.len() != width) {
        return Err(Error::invalid("a join needs two inputs or more, and the same number of key columns in each"));
    }
    // Before any is read, so that a mistyped name costs no time.
    let keys = inputs.iter().map(counts::key_columns).collect::<Result<Vec<_>>>()?;
    let notices = inputs.iter().filter_map(notice).collect();
    let inputs =
        inputs.into_iter().zip(keys).map(|(input, key)| Counts::of(input, &key)).collect::<Result<Vec<_>>>()?;
    let (joined, matches) = (Joined::of(&inputs, join)?, join::matches(&inputs));
    let described = |(input, matches): (&Counts, &Matches)| {
        Ok(InputForecast {
            name: input.name.clone(),
            rows: input.all.rows,
            keys: input.by_key.len() as u64,
            null_key_rows: input.keyless.rows,
            unmatched_rows: matches.unmatched_rows,
            most_rows_per_key: input.by_key.values().map(|group| group.rows).max().unwrap_or(0),
            scores: Joined::of_one(input)?.scores(),
        })
    };
    let each = inputs.iter().zip(&matches).map(described).collect::<Result<Vec<_>>>()?;
    let warned = each.iter().zip(&matches).enumerate();
    Ok(Forecast {
        rows: joined.rows,
        scores: joined.scores(),
        warnings: warned.flat_map(|(place, (input, matches))| warnings(place, input, matches, join)).collect(),
        estimates: (join == Join::Full).then(|| estimate::scores(&inputs, &each, &joined)),
        inputs: each,
        join,
        notices,
    })
}

fn warnings(place: usize, input: &InputForecast, matches: &Matches, join: Join) -> Vec<String> {
    let (name, mut warnings) = (&input.name, Vec::new());
    if place > 0 && matches.repeated_keys > 0 {
        let (keys, most) = (counted(matches.repeated_keys, "matching key"), grouped(matches.most_rows));
        warnings.push(format!("fan-out: {name} repeats {keys}, so rows before it come up to {most} times"));
    }
    let fate = if join.keeps(place) { "kept, with empty cells" } else { "left out" };
    // In a left join, what a later input has for the first is used whatever the others have.
    let unmatched = if join == Join::Left && place > 0 { matches.rows_not_in_first } else { matches.unmatched_rows };
    for (rows, fault) in [(unmatched, "an unmatched key"), (input.null_key_rows, "a null key")] {
        warnings.extend((rows > 0).then(|| format!("{name}: {} with {fault}, {fate}", counted(rows, "row"))));
    }
    warnings
}

fn notice(Input { name, gate, .. }: &Input) -> Option<String> {
    let is_own_key = |rule: usize| !gate.object.key.is_empty() && rule == gate.keyer.uniques[0].rule;
    let uniques = gate.keyer.uniques.iter().map(|unique| unique.rule).filter(|rule| !is_own_key(*rule));
    let of_rows = uniques.chain(gate.foreign_keys.iter().map(|key| key.rule)).map(|rule| gate.rule(rule));
    let of_rows = of_rows.map(|rule| weir_quality::rule_label(rule.property.as_deref(), &rule.name));
    let of_table = gate.table_rules.iter().map(|rule| weir_quality::rule_label(rule.property.as_deref(), &rule.label));
    let rules: Vec<_> = of_rows.chain(of_table).collect();
    (!rules.is_empty())
        .then(|| format!("{name}: the scores leave out rules over many rows: {}", text::listed(&rules, 8)))
}

type ByDimension<T> = [T; Dimension::ALL.len()];
