//! A file's verdict depends neither on its format nor on how it is cut into batches.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use weir_contract::{Document, variables};
use weir_format::output::{OutputFormat, Writer};
use weir_format::{Compression, Decoder, Format, Input, Source, SourceOptions};
use weir_quality::Gate;
use weir_quality::check::{DataInput, Dataset, RowFiles, check};

use crate::support::*;

const SCHEMA: &str = "schema:
  - name: t
    properties:
      - {name: id, logicalType: integer, primaryKey: true}
      - {name: tag, logicalType: string, unique: true, logicalTypeOptions: {maxLength: 8}}
      - name: load
        logicalType: number
        required: true
        logicalTypeOptions: {minimum: 0}
        quality: [{type: custom, engine: weir, implementation: {test: order}}]
      - name: at
        logicalType: timestamp
        logicalTypeOptions: {defaultTimezone: Europe/Berlin}
        quality: [{metric: nullValues, unit: percent, mustBeLessThan: 10}]
      - {name: stops, logicalType: array, items: {logicalType: integer, logicalTypeOptions: {format: i8}}}
      - {name: owner, logicalType: object, properties: [{name: name, logicalType: string, required: true}]}";
const COLUMNS: [&str; 6] = ["id", "tag", "load", "at", "stops", "owner"];

fn records(random: &mut StdRng) -> Vec<Value> {
    let mut records: Vec<Value> = Vec::new();
    for row in 0..random.random_range(1..60) {
        if row > 0 && random.random_bool(0.1) {
            records.push(records[random.random_range(0..row)].clone());
            continue;
        }
        let mut mostly = |usual: Value, odd: Value| match random.random_bool(0.85) {
            true => usual,
            false => odd[random.random_range(0..odd.as_array().unwrap().len())].clone(),
        };
        records.push(json!({
            "id": mostly(json!(row), json!([null, 0, 1, 9_007_199_254_740_993_i64])),
            "tag": mostly(json!(format!("t{row}")), json!([null, "t0", "007", "a,\"b\"\nc", "ééééééééé"])),
            "load": mostly(json!(format!("{row}.5")), json!([null, "-1", "NaN", "3.5e-12", "heavy"])),
            "at": mostly(json!(time(row as u32)), json!([null, "2026-10-25 02:30", "2026-10-25 02:10", "2026-03-29 02:30", "soon"])),
            "stops": mostly(json!([1, 2]), json!([null, [], [260], [null, 3]])),
            "owner": mostly(json!({"name": "x"}), json!([null, {"name": null}])),
        }));
    }
    records
}

fn csv(records: &[Value]) -> Vec<u8> {
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        _ => format!("\"{}\"", value.as_str().map_or(value.to_string(), str::to_owned).replace('"', "\"\"")),
    };
    let rows: String = records.iter().map(|record| COLUMNS.map(|name| cell(&record[name])).join(",") + "\n").collect();
    format!("{}\n{rows}", COLUMNS.join(",")).into()
}

/// Columns that hold type faults are text, as they would be in a real file.
fn columnar(records: &[Value], format: OutputFormat, batch_rows: usize) -> Vec<u8> {
    let owner = DataType::Struct(vec![Field::new("name", DataType::Utf8, true)].into());
    let (text, stops) = (|| DataType::Utf8, DataType::new_list(DataType::Int64, true));
    let types = [DataType::Int64, text(), text(), text(), stops, owner];
    let fields: Vec<_> = COLUMNS.into_iter().zip(types).map(|(name, it)| Field::new(name, it, true)).collect();
    let (schema, lines) = (Arc::new(Schema::new(fields)), lines(records));
    let reader = arrow::json::ReaderBuilder::new(schema.clone()).with_batch_size(batch_rows).build(lines.as_bytes());
    let batches: Vec<RecordBatch> = reader.unwrap().map(Result::unwrap).collect();
    let mut writer = Writer::new(format, schema, Vec::new()).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.finish().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The report, the bad rows but for their original bytes, and the good rows.
fn verdict(gate: &Arc<Gate>, name: &str, bytes: Vec<u8>, chunk_bytes: usize, project: &Project) -> [Value; 3] {
    let (format, compression): (Option<Format>, Option<Compression>) = Format::of_file(name);
    let options = SourceOptions { chunk_bytes, ..SourceOptions::new(format.unwrap()) };
    let open = move |decoder: &Decoder| {
        Source::open(Input::Memory(bytes.clone().into()).decompressed(compression)?, &options, decoder)
    };
    let inputs = vec![DataInput { name: "data".to_owned(), open: Box::new(open) }];
    let mut files =
        RowFiles::new([Some(project.path("good.jsonl")), Some(project.path("bad.jsonl")), None], false).unwrap();
    let mut report = check(&[Dataset { gate: gate.clone(), inputs, foreign_file: None }], &mut files).unwrap();
    files.finish().unwrap();
    report.checked_at.clear();
    let mut bad = project.json_lines("bad.jsonl");
    bad.iter_mut().for_each(|row| row["_raw"] = Value::Null);
    [json!(report), bad.into(), project.json_lines("good.jsonl").into()]
}

#[test]
fn the_verdict_is_the_same_in_every_format_and_batching() {
    let gates = weir_quality::compile(Document::new("c", contract_of(&[SCHEMA])), &variables::none).unwrap().gates;
    let (project, mut seen) = (Project::new(), [0; 3]);
    for seed in 0..12 {
        let random = &mut StdRng::seed_from_u64(seed);
        let records = records(random);
        let expected = verdict(&gates[0], "t.jsonl", lines(&records).into(), 1 << 20, &project);
        seen.iter_mut().zip(counts(&expected[0])).for_each(|(total, count)| *total += count);
        for (name, bytes) in [
            ("t.jsonl", lines(&records).into()),
            ("t.json", serde_json::to_vec_pretty(&records).unwrap()),
            ("t.csv", csv(&records)),
            ("t.csv.gz", gzip(&csv(&records))),
            ("t.parquet", columnar(&records, OutputFormat::Parquet, 100)),
            ("t.arrow", columnar(&records, OutputFormat::Arrow, random.random_range(1..9))),
        ] {
            let chunk_bytes = 1 << random.random_range(0..12);
            let found = verdict(&gates[0], name, bytes, chunk_bytes, &project);
            for (found, expected) in found.iter().zip(&expected) {
                assert!(found == expected, "seed {seed}, {name} by {chunk_bytes} bytes:\n{found}\n{expected}");
            }
        }
    }
    assert!(seen.iter().all(|count| *count > 5), "the cases miss an outcome: {seen:?}");
}
