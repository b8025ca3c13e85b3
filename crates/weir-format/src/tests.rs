use arrow::compute::concat_batches;
use weir_contract::{Document, Object, variables};

use super::*;

pub(crate) fn object(properties: &str, settings: &str) -> Object {
    let text = format!(
        "{{apiVersion: v3.2.0, kind: DataContract, id: t, version: '1', schema: [{{name: t, properties: [{properties}],
          customProperties: [{{property: weir, value: {{{settings}}}}}]}}]}}"
    );
    weir_contract::read(Document::new("t", text), &variables::none).usable().unwrap().0.objects.remove(0)
}

fn plain() -> Object {
    object("{name: device_id, logicalType: string}, {name: rpm, logicalType: integer}", "")
}

/// Each row as JSON with its extras, or else the first fault in it.
fn read_in_chunks(object: &Object, format: Format, bytes: &[u8], chunk_bytes: usize) -> Vec<String> {
    let decoder = Decoder::new(object).unwrap();
    let options = SourceOptions { chunk_bytes, ..SourceOptions::new(format) };
    let mut rows = Vec::new();
    for chunk in Source::open(Input::Memory(bytes.to_vec().into()), &options, &decoder).unwrap() {
        let decoded = decoder.decode(chunk.unwrap()).unwrap();
        let renderer = Renderer::of_rows(&decoded.batch).unwrap();
        rows.extend((0..decoded.rows()).map(|row| match decoded.faults.iter().find(|it| it.row as usize == row) {
            Some(fault) => format!("! {} {}", fault.value.as_deref().unwrap_or("record:"), fault.message),
            None => renderer.json(row) + decoded.extra.as_ref().map_or("", |extra| extra.value(row)),
        }));
    }
    rows
}

/// Also shows that no way of cutting the bytes changes the rows.
fn read(object: &Object, format: Format, bytes: impl AsRef<[u8]>) -> Vec<String> {
    let whole = read_in_chunks(object, format, bytes.as_ref(), 1 << 20);
    for chunk_bytes in 1..bytes.as_ref().len().min(100) {
        assert_eq!(read_in_chunks(object, format, bytes.as_ref(), chunk_bytes), whole, "in chunks of {chunk_bytes}");
    }
    whole
}

#[test]
fn files_as_people_save_them_read_like_the_clean_one() {
    let clean = read(&plain(), Format::Csv, "device_id,rpm\n00417,900\nb c,\n");
    assert_eq!(clean, [r#"{"device_id":"00417","rpm":900}"#, r#"{"device_id":"b c","rpm":null}"#]);
    for variant in [
        "\u{feff}device_id;rpm\r\n00417;900,0\r\nb c;\r\n;\r\n",
        "Speeds by device_id, March\n\nDevice ID\tRPM\t\n00417\t900\t\n\nb c\t\t",
        "\"device_id\",\"rpm\"\n\"00417\",\"900\"\n\"b c\",\"\"\n",
        "sep=|\rrpm|device_id\r900|00417\r|b c\r",
        "device_id, rpm\n00417, 900\nb c, \n",
    ] {
        assert_eq!(read(&plain(), Format::Csv, variant), clean, "{variant:?}");
    }
    let utf16: Vec<_> = "\u{feff}device_id,rpm\n00417,900\nb c,\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(&plain(), Format::Csv, utf16), clean);
}

#[test]
fn records_above_a_later_and_fuller_header_are_not_taken_for_a_title() {
    let object = object("{name: id}, {name: v, logicalType: number}, {name: w, logicalType: number}", "");
    for (file, rows) in [
        ("id,v\na,1\nb,2\nid,v,w\nc,3,4\n", 4),
        ("id\na\nid,v\nb,1\n", 3),
        ("id\n\n;v;w\n", 1),
        ("V,North\nBy,me\nid,v,w\nc,3,4\n", 1),
        ("V,North,March\n\nid,v,w\nc,3,4\n", 1),
    ] {
        assert_eq!(read(&object, Format::Csv, file).len(), rows, "{file}");
    }
    let file = Input::Memory("Device,Reading\nx,1\nid,2\ny,3\n".into());
    assert!(Source::open(file, &SourceOptions::new(Format::Csv), &Decoder::new(&object).unwrap()).is_err());
}

#[test]
fn a_carriage_return_is_dropped_only_at_the_end_of_a_line() {
    let rows = read(&plain(), Format::Csv, "device_id,rpm\r\r\na\r,1\r\r\na\r,\"1\"\r\r\n");
    assert_eq!(rows, [r#"{"device_id":"a\r","rpm":1}"#; 2]);
}

#[test]
fn a_malformed_csv_line_costs_that_line_alone() {
    let bytes = b"device_id,rpm\n\"open,1\na,n/a\n\"two\nlines \"\"q\"\"\",3\nb,4,5\n\xff,6\n5\" pipe,7\n\"cut";
    let expected = [
        "! record: a quote opens and is never closed",
        "! n/a is not an integer",
        r#"{"device_id":"two\nlines \"q\"","rpm":3}"#,
        "! record: the header has 2 cells, and this line has 3",
        "! record: the text is not UTF-8; name its encoding in the contract, such as `read.encoding: windows-1252`",
        r#"{"device_id":"5\" pipe","rpm":7}"#,
        "! record: a quote opens and is never closed",
    ];
    assert_eq!(read(&plain(), Format::Csv, bytes), expected);
}

#[test]
fn a_malformed_json_record_costs_that_record_alone() {
    let lines =
        "{\"rpm\":1}\n{\"rpm\":2\n{\"rpm\":9007199254740993,\"z\":[1, 2],\"a\":\"\\u00e9\"}\n7\n{\"rpm\":1,\"rpm\":2}";
    for format in [Format::JsonLines, Format::Json] {
        let rows = read(&plain(), format, lines);
        assert_eq!(rows[2], r#"{"device_id":null,"rpm":9007199254740993}{"a":"é","z":[1,2]}"#);
        assert_eq!(rows.iter().map(|row| row.starts_with('!')).collect::<Vec<_>>(), [false, true, false, true, true]);
    }
    let rows = read(&plain(), Format::Json, "[\n {\"rpm\": 1},\n {\"rpm\": oops},\n {\"device_id\": \"]}\"}\n]");
    assert_eq!(rows.iter().map(|row| row.starts_with('!')).collect::<Vec<_>>(), [false, true, false]);
    let deep = format!("{{\"a\":{}1{}}}", "[".repeat(70), "]".repeat(70));
    assert_eq!(read(&plain(), Format::Json, deep), ["! record: nested more than 64 levels deep"]);
}

#[test]
fn nested_values_read_alike_from_json_csv_and_parquet() {
    let object = object(
        "{name: lines, logicalType: array, items: {properties: [{name: n, logicalType: integer}]}},
         {name: tags, logicalType: map, map: {key: {logicalType: integer}, value: {logicalType: timestamp}}}",
        "",
    );
    let row = r#"{"lines":[{"n":1},{"n":null}],"tags":{"7":"2026-01-01T00:00:00Z"}}"#;
    assert_eq!(read(&object, Format::Json, row), [row]);
    assert_eq!(read(&object, Format::Json, r#"{"lines":[{"n":"x"}]}"#), ["! x is not an integer"]);
    assert_eq!(
        read(&object, Format::Json, r#"{"lines":[{"m":2}]}"#),
        [r#"{"lines":[{"n":null}],"tags":null}{"lines[0].m":2}"#]
    );

    let decoder = Decoder::new(&object).unwrap();
    let source = Source::open(Input::Memory(row.into()), &SourceOptions::new(Format::Json), &decoder).unwrap();
    let batches: Vec<_> = source.map(|chunk| decoder.decode(chunk.unwrap()).unwrap().batch).collect();
    let batch = concat_batches(decoder.schema(), &batches).unwrap();
    for (output, format) in [(output::OutputFormat::Csv, Format::Csv), (output::OutputFormat::Parquet, Format::Parquet)]
    {
        let mut writer = output::Writer::new(output, batch.schema(), Vec::new()).unwrap();
        writer.write(&batch).unwrap();
        assert_eq!(read(&object, format, writer.finish().unwrap()), [row]);
    }
}

#[test]
fn logger_files_with_units_markers_and_a_split_time() {
    let object = object(
        "{name: at, logicalType: timestamp, logicalTypeOptions: {format: yyyy MM mm dd},
          customProperties: [{property: weir, value: {from: [YY, MM, mm, DD]}}]}, {name: wind, logicalType: number}",
        "read: {rowsAfterHeader: 1, missing: [MM, -200]}",
    );
    let expected = [r#"{"at":"2022-06-05T00:10:00Z","wind":null}"#; 2];
    let (header, data) = ("#YY  MM DD mm wind\n", "2022 06 05 10   MM\n2022 06 05 10 -200.0 \n");
    assert_eq!(read(&object, Format::Csv, format!("{header}#yr  mo dy mn m/s\n{data}")), expected);
    assert_eq!(read(&object, Format::Csv, format!("{header}{data}")), expected, "no units row, and no record lost");
}

#[test]
fn a_record_of_words_is_not_taken_for_units_when_it_opens_a_body() {
    let object =
        object("{name: id, logicalType: string}, {name: n, logicalType: integer}", "read: {rowsAfterHeader: 1}");
    let (decoder, options) =
        (Decoder::new(&object).unwrap(), SourceOptions { chunk_bytes: 4, ..SourceOptions::new(Format::Csv) });
    let chunks = Source::open(Input::Memory("id,n\n-,rpm\na,1\nb,\n".into()), &options, &decoder).unwrap();
    let bodies = chunks.map(|chunk| chunk.unwrap().into_body().unwrap().0);
    let rows: Vec<_> = bodies.flat_map(|body| read(&object, Format::Csv, body)).collect();
    assert_eq!(rows, [r#"{"id":"a","n":1}"#, r#"{"id":"b","n":null}"#]);
}

#[test]
fn a_split_time_that_lacks_a_part_is_a_fault() {
    let at = "{name: at, logicalType: timestamp, customProperties: [{property: weir, value: {from: [day, hour]}}]}";
    let rows = read(&object(at, ""), Format::Csv, "day,hour\n2024-03-01,\n");
    assert!(rows[0].starts_with("! 2024-03-01 ? is not a"), "{rows:?}");
}

#[test]
fn a_column_with_no_name_of_its_own_answers_to_its_number() {
    let object = object("{name: column_1}, {name: a}, {name: column_3}", "");
    assert_eq!(read(&object, Format::Csv, ",a,a\n0,x,y\n"), [r#"{"column_1":"0","a":"x","column_3":"y"}"#]);
}

#[test]
fn a_header_that_is_not_utf8_names_the_setting() {
    let utf16: Vec<_> = "device_id,rpm\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [b"device_id,\xb0C\na,1\n".to_vec(), utf16] {
        let (input, decoder) = (Input::Memory(bytes.into()), Decoder::new(&plain()).unwrap());
        let error = Source::open(input, &SourceOptions::new(Format::Csv), &decoder).err().unwrap();
        assert!(error.message.contains("read.encoding"), "{error}");
    }
}

#[test]
fn a_wide_row_becomes_readings_and_each_can_be_read_again_alone() {
    let object = object(
        "{name: site, logicalType: string}, {name: sensor, logicalType: string}, {name: value, logicalType: number}",
        "read: {unpivot: {name: sensor, value: value}}",
    );
    let wide = "site,t1,t2\na,1.5,x\nb,,2\n";
    let first = r#"{"site":"a","sensor":"t1","value":1.5}"#;
    assert_eq!(
        read(&object, Format::Csv, wide),
        [first, "! x is not a number", r#"{"site":"b","sensor":"t2","value":2.0}"#]
    );
    assert_eq!(read(&object, Format::Json, first), [first]);

    let decoder = Decoder::new(&object).unwrap();
    let mut source = Source::open(Input::Memory(wide.into()), &SourceOptions::new(Format::Csv), &decoder).unwrap();
    let (bytes, framing) = decoder.decode(source.next().unwrap().unwrap()).unwrap().originals([1]).unwrap().remove(0);
    let again = decoder.decode(Chunk::of_originals(&[(&bytes, &framing)], None).unwrap()).unwrap();
    assert_eq!((again.rows(), again.faults[0].value.as_deref()), (1, Some("x")));
}

#[test]
fn text_that_a_spreadsheet_would_run_is_written_as_text() {
    let values = arrow::array::StringArray::from(vec!["=1+1", "-5", "-x"]);
    let batch = arrow::array::RecordBatch::try_from_iter([("a", std::sync::Arc::new(values) as _)]).unwrap();
    let mut writer = output::Writer::new(output::OutputFormat::Csv, batch.schema(), Vec::new()).unwrap();
    writer.write(&batch).unwrap();
    assert_eq!(writer.finish().unwrap(), b"a\n'=1+1\n-5\n'-x\n");
}
