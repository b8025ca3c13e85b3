//! Seeded mutation of sample files. `WEIR_FUZZ_CASES` sets how many are tried.
//!
//! Whatever the bytes: nothing panics, the rows do not depend on how the bytes are cut into chunks or requests, a
//! record's original bytes give the same row again, and a JSON line is refused exactly when `serde_json` refuses it.

use bytes::Bytes;
use rand::prelude::*;
use weir_core::Result;

use crate::tests::object;
use crate::*;

const PROPERTIES: &str = "{name: id, logicalType: string}, {name: n, logicalType: integer}, {name: x, logicalType: number},
    {name: at, logicalType: timestamp, logicalTypeOptions: {defaultTimezone: Europe/Berlin}}, {name: day, logicalType: date},
    {name: cost, physicalType: 'decimal(9,2)'}, {name: clock, logicalType: time},
    {name: o, properties: [{name: k, logicalType: boolean}, {name: l, logicalType: array, items: {logicalType: integer}}]}";
const RECORD: &str = r#"{"id":"a-long-device-name","n":-12,"x":0.5,"at":"2026-10-25 02:30:00.123456789","day":"25.03.2024","cost":1.25,"clock":"6:30 PM","o":{"k":true,"l":[1,2]},"u":null}"#;
const CSV: &str = "id,n,x,at,day,cost,clock,o,u\na,1,2.5,2026-01-01T00:00:00+01:00,3/25/2024,\"1,234.50\",06:30,,z\n\
    \"b \"\"q\"\"\nc\",1e3,NaN,25-Mar-2024 14:30,2024-01-01,0.1,23:59:59.5,\"{\"\"k\"\":1}\",\r\nd,3,-0,,,,,,\n";
const SPLINTERS: [&[u8]; 24] = [
    b"\"",
    b"\"\"",
    b",",
    b";",
    b"\n",
    b"\r",
    b"\r\n",
    b" ",
    b"\t",
    b"{",
    b"}",
    b"[",
    b"]",
    b":",
    b"\\",
    b"\\u00e9",
    b"\xff",
    "é".as_bytes(),
    b"0",
    b"-",
    b".",
    b"e999",
    b"99999999999999999999",
    b"null",
];

fn mutated(sample: &str, keep: usize, random: &mut StdRng) -> Vec<u8> {
    let mut bytes = sample.as_bytes().to_vec();
    for _ in 0..random.random_range(1..6) {
        let at = random.random_range(keep..=bytes.len());
        let end = bytes.len().min(at + *[0, 0, 1, 1, 2, 9, 400].choose(random).unwrap());
        let splinter = if random.random_bool(0.7) { SPLINTERS.choose(random).unwrap() } else { &b""[..] };
        bytes.splice(at..end, splinter.iter().copied());
    }
    bytes
}

/// Each row with its extras, or that it is malformed, or the values that could not be read.
fn described(decoded: &Decoded) -> Vec<String> {
    let renderer = Renderer::of_rows(&decoded.batch).unwrap();
    let describe = |row: usize| {
        let faults: Vec<_> =
            decoded.faults.iter().filter(|fault| fault.row as usize == row).map(|it| (&it.path, &it.value)).collect();
        match faults.iter().any(|(path, _)| path.is_none()) {
            true => "malformed".to_owned(),
            false => format!(
                "{} {} {faults:?}",
                renderer.json(row),
                decoded.extra.as_ref().map_or("", |extra| extra.value(row))
            ),
        }
    };
    (0..decoded.rows()).map(describe).collect()
}

fn chunks(decoder: &Decoder, bytes: &[u8], format: Format, chunk_bytes: usize) -> Result<Vec<Chunk>> {
    let options = SourceOptions { chunk_bytes, ..SourceOptions::new(format) };
    Source::open(Input::Memory(Bytes::copy_from_slice(bytes)), &options, decoder)?.collect()
}

fn rows(decoder: &Decoder, chunks: Result<Vec<Chunk>>) -> Option<Vec<String>> {
    let decoded = chunks.ok()?.into_iter().map(|chunk| decoder.decode(chunk).ok()).collect::<Option<Vec<_>>>()?;
    Some(decoded.iter().flat_map(described).collect())
}

fn try_case(decoder: &Decoder, bytes: &[u8], format: Format, chunk_bytes: usize) {
    let shown = format!("{format:?} in {chunk_bytes}: b\"{}\"", bytes.escape_ascii());
    let whole = rows(decoder, chunks(decoder, bytes, format, 1 << 20));
    assert_eq!(rows(decoder, chunks(decoder, bytes, format, chunk_bytes)), whole, "chunked; {shown}");
    let Some(whole) = whole else { return };

    let (mut sent, mut again) = (Vec::new(), Vec::new());
    for chunk in chunks(decoder, bytes, format, chunk_bytes).unwrap() {
        let decoded = decoder.decode(chunk.clone()).unwrap();
        let originals = decoded.originals(0..decoded.rows()).unwrap();
        let originals: Vec<_> = originals.iter().map(|(bytes, framing)| (&bytes[..], framing)).collect();
        again.extend(described(&decoder.decode(Chunk::of_originals(&originals, None).unwrap()).unwrap()));
        let (body, content_type) = chunk.into_body().unwrap();
        let format = Format::of_media_type(content_type.split(';').next().unwrap()).unwrap();
        sent.extend(
            rows(decoder, chunks(decoder, &body, format, 1 << 20)).unwrap_or_else(|| panic!("not sent; {shown}")),
        );
    }
    assert_eq!(again, whole, "from originals; {shown}");
    let flat = |rows: &[String]| rows.iter().map(|row| row.replace("\\n", " ")).collect::<Vec<_>>();
    assert_eq!(flat(&sent), flat(&whole), "as requests; {shown}");

    if decoder.can_join(bytes, format, None) {
        let mut joined = JoinedBodies::default();
        joined.add(bytes, format).unwrap();
        assert_eq!(described(&decoder.decode(joined.into()).unwrap()), whole, "joined; {shown}");
    }
    let lines = bytes.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    for (line, row) in lines.zip(&whole).filter(|_| format == Format::JsonLines) {
        let members = serde_json::from_slice::<std::collections::HashMap<String, &serde_json::value::RawValue>>(line);
        let may_repeat_a_key =
            members.as_ref().is_ok_and(|members| members.len() + 2 < line.split(|byte| *byte == b':').count() - 1);
        assert!(members.is_ok() == (row != "malformed") || (may_repeat_a_key && row == "malformed"), "{row}; {shown}");
    }
}

#[test]
fn mutated_files_read_the_same_by_every_way_in() {
    let cases: u64 = std::env::var("WEIR_FUZZ_CASES").map_or(1500, |cases| cases.parse().unwrap());
    let decoder = Decoder::new(&object(PROPERTIES, "")).unwrap();
    let pretty =
        serde_json::to_string_pretty(&vec![serde_json::from_str::<serde_json::Value>(RECORD).unwrap(); 2]).unwrap();
    let samples = [
        (Format::Csv, CSV.to_owned(), 29),
        (Format::Csv, CSV.replace(',', ";"), 0),
        (Format::JsonLines, [RECORD; 3].join("\n"), 0),
        (Format::Json, [RECORD; 3].join("\n"), 0),
        (Format::Json, pretty, 0),
    ];
    for seed in 0..cases {
        let (mut random, (format, sample, keep)) =
            (StdRng::seed_from_u64(seed), &samples[seed as usize % samples.len()]);
        try_case(&decoder, &mutated(sample, *keep, &mut random), *format, random.random_range(1..200));
    }
}
