//! The oracle makes the join, row by row, and runs `weir check` on it.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use weir_contract::{Document, variables};
use weir_format::{Decoder, Format, Source, SourceOptions};
use weir_quality::check::{DataInput, Dataset, Report, RowFiles, check};

use super::*;

const KEY: [&str; 2] = [
    "{name: site, logicalType: string, required: true, logicalTypeOptions: {maxLength: 1}}",
    "{name: line, logicalType: integer, required: true, logicalTypeOptions: {maximum: 1}}",
];
const KEY_VALUES: [&[&str]; 2] = [&["a", "a", "b", "cc", ""], &["0", "1", "1", "2", ""]];
const VALUES: &[&str] = &["1", "1", "2", "7", "11", "-1", "x", ""];

fn gate(properties: &[String], rules: &[String]) -> Arc<Gate> {
    let (properties, rules) = (properties.join(", "), rules.join(", "));
    let object = format!("{{name: t, properties: [{properties}], quality: [{rules}]}}");
    let text = format!("{{apiVersion: v3.2.0, kind: DataContract, id: t, version: '1', schema: [{object}]}}");
    weir_quality::compile(Document::new("t", text), &variables::none).unwrap().gates.remove(0)
}

fn source(rows: &[Vec<&str>], gate: &Gate) -> impl Fn(&Decoder) -> Result<Source> + use<> {
    let header: Vec<_> = gate.object.properties.iter().map(|it| it.name.as_str()).collect();
    let text: String = std::iter::once(&header).chain(rows).map(|row| row.join(",") + "\n").collect();
    let options = SourceOptions { chunk_bytes: 64, ..SourceOptions::new(Format::Csv) };
    move |decoder| Source::open(weir_format::Input::Memory(text.clone().into()), &options, decoder)
}

fn input(name: &str, gate: Arc<Gate>, on: &[&str], rows: &[Vec<&str>]) -> Input {
    let chunks = Box::new(source(rows, &gate)(&gate.decoder).unwrap());
    Input { name: name.to_owned(), on: on.iter().map(|it| it.to_string()).collect(), gate, chunks }
}

fn checked(gate: Arc<Gate>, rows: &[Vec<&str>]) -> Report {
    let inputs = vec![DataInput { name: "join".into(), open: Box::new(source(rows, &gate)) }];
    check(&[Dataset { gate, inputs, foreign_file: None }], &mut RowFiles::default()).unwrap()
}

fn expression(condition: &str, dimension: &str) -> String {
    format!(
        "{{type: custom, engine: weir, dimension: {dimension}, implementation: {{test: expression, condition: '{condition}'}}}}"
    )
}

/// An input's columns but for the key: a serial number, which may be its own key, and a value.
struct Table {
    properties: Vec<String>,
    rules: Vec<String>,
    has_key: bool,
    rows: Vec<Vec<&'static str>>,
}

impl Table {
    fn random(number: usize, width: usize, random: &mut StdRng) -> Self {
        let (n, v) = (format!("n{number}"), format!("v{number}"));
        let mut some = |rules: Vec<String>| Vec::from_iter(rules.into_iter().filter(|_| random.random_bool(0.4)));
        let of_cell =
            some(vec![expression(&format!("{v} <> 7"), "accuracy"), expression(&format!("{v} < 9"), "timeliness")]);
        let rules = some(["consistency", "validity"].map(|it| expression(&format!("{v} <> {n}"), it)).into());
        let value = format!("logicalTypeOptions: {{minimum: 0}}, quality: [{}]", of_cell.join(", "));
        let properties = vec![
            format!("{{name: {n}, logicalType: integer, required: true}}"),
            format!("{{name: {v}, logicalType: integer, required: true, {value}}}"),
        ];
        let (count, has_key) = (random.random_range(0..9), random.random_bool(0.5));
        let row = |_| {
            let choices = KEY_VALUES[..width].iter().copied().chain([&["1", "2"][..], VALUES]);
            choices.map(|values| *values.choose(random).unwrap()).collect()
        };
        Self { properties, rules, has_key, rows: (0..count).map(row).collect() }
    }

    /// A cell that cannot be read is null, as an empty one is.
    fn identity(&self, row: &[&str]) -> String {
        row[..row.len() - usize::from(self.has_key)].join("|").replace('x', "")
    }
}

/// Each row's cells, and the records that it is made of.
fn joined(tables: &[Table], width: usize, join: Join) -> Vec<(Vec<&'static str>, String)> {
    let mut left: Vec<_> = tables[0].rows.iter().map(|row| (row.clone(), tables[0].identity(row))).collect();
    for (place, table) in tables.iter().enumerate().skip(1) {
        let matches = |a: &[&str], b: &[&str]| a[..width] == b[..width] && !a[..width].contains(&"");
        let mut next = Vec::new();
        for (cells, made_of) in &left {
            let partners: Vec<_> = table.rows.iter().filter(|row| matches(cells, row)).collect();
            let pair = |row: &&Vec<_>| ([cells, &row[width..]].concat(), format!("{made_of}/{}", table.identity(row)));
            next.extend(partners.iter().map(pair));
            if partners.is_empty() && join != Join::Inner {
                next.push(([cells, &[""; 2][..]].concat(), format!("{made_of}/")));
            }
        }
        let alone = table.rows.iter().filter(|row| join == Join::Full && !left.iter().any(|it| matches(&it.0, row)));
        let padded = |row: &Vec<_>| [&row[..width], &vec![""; 2 * place], &row[width..]].concat();
        next.extend(alone.map(|row| (padded(row), "/".repeat(place) + &table.identity(row))));
        left = next;
    }
    left
}

#[test]
fn the_forecast_equals_checking_the_join_itself() {
    let mut imperfect = [0; 6];
    for seed in 0..60 {
        let mut random = StdRng::seed_from_u64(seed);
        let (width, count) = (random.random_range(1..=2), random.random_range(2..=4));
        let tables: Vec<_> = (0..count).map(|number| Table::random(number, width, &mut random)).collect();
        let key: Vec<_> = KEY[..width].iter().map(|it| it.to_string()).collect();
        let own_gate = |table: &Table| {
            let mut properties = [key.clone(), table.properties.clone()].concat();
            properties[width] =
                properties[width].replace("required", if table.has_key { "primaryKey" } else { "required" });
            gate(&properties, &table.rules)
        };
        let gates: Vec<_> = tables.iter().map(own_gate).collect();
        let properties = key.iter().chain(tables.iter().flat_map(|table| &table.properties)).cloned();
        let of_join = gate(&Vec::from_iter(properties), &Vec::from_iter(tables.iter().flat_map(|it| it.rules.clone())));
        let of_records = gate(&["{name: made_of, primaryKey: true}".to_owned()], &[]);

        for join in [Join::Inner, Join::Left, Join::Full] {
            let (rows, records): (Vec<_>, Vec<_>) = joined(&tables, width, join).into_iter().unzip();
            let mut expected = checked(of_join.clone(), &rows).scores;
            let records = checked(of_records.clone(), &Vec::from_iter(records.iter().map(|it| vec![it.as_str()])));
            expected.insert(Dimension::Uniqueness, records.scores[&Dimension::Uniqueness]);

            let on = &["site", "line"][..width];
            let inputs = tables.iter().zip(&gates).map(|(table, gate)| input("t", gate.clone(), on, &table.rows));
            let found = forecast(inputs.collect(), join).unwrap();
            assert_eq!((found.rows, &found.scores), (rows.len() as u128, &expected), "seed {seed}, {join:?}");
            imperfect
                .iter_mut()
                .zip(expected.values())
                .for_each(|(count, it)| *count += i32::from(it.is_some_and(|it| it < 1.0)));
        }
    }
    assert!(imperfect.iter().all(|count| *count > 10), "{imperfect:?}");
}

fn plain(name: &str, keys: impl IntoIterator<Item = &'static str>) -> Input {
    let rows: Vec<_> = keys.into_iter().map(|key| vec![key, "1"]).collect();
    input(name, gate(&["{name: id}".to_owned(), "{name: v}".to_owned()], &[]), &["ID"], &rows)
}

#[test]
fn a_vast_fan_out_is_counted_and_warned_of() {
    let inputs = |count: usize| (0..count).map(|_| plain("t", ["k"; 1000])).collect();
    let found = forecast(inputs(3), Join::Inner).unwrap();
    assert_eq!(found.rows, 1_000_000_000);
    assert_eq!(found.warnings[0], "fan-out: t repeats 1 matching key, so rows before it come up to 1,000 times");
    assert!(forecast(inputs(13), Join::Inner).unwrap_err().message.contains("10^38"));
}

#[test]
fn a_padded_cell_is_missing_though_its_column_is_optional() {
    let found = forecast(vec![plain("a", ["1", "2", ""]), plain("b", ["2", "3"])], Join::Left).unwrap();
    assert_eq!((found.rows, found.scores[&Dimension::Completeness]), (3, Some(1.0 - 2.0 / 9.0)));
    assert_eq!(found.scores[&Dimension::Accuracy], None);
    let warnings = [
        "a: 1 row with an unmatched key, kept, with empty cells",
        "a: 1 row with a null key, kept, with empty cells",
        "b: 1 row with an unmatched key, left out",
    ];
    assert_eq!(found.warnings, warnings);
}

#[test]
fn the_estimates_are_right_for_two_inputs_with_unique_keys_and_exceed_one_with_three() {
    let found = forecast(vec![plain("a", ["1", "2"]), plain("b", ["2", "3", "4"])], Join::Full).unwrap();
    for dimension in [Dimension::Completeness, Dimension::Uniqueness] {
        assert_eq!(found.estimates.as_ref().unwrap()[&dimension], found.scores[&dimension]);
    }
    let found = forecast(Vec::from(["a", "b", "c"].map(|name| plain(name, ["1", "2", "3"]))), Join::Full).unwrap();
    assert_eq!(
        [&found.scores, found.estimates.as_ref().unwrap()].map(|it| it[&Dimension::Uniqueness]),
        [Some(1.0), Some(2.0)]
    );
}
