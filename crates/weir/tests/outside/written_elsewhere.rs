//! Arrow files that pyarrow wrote and Avro files that fastavro wrote give what the same records give as JSON.

use crate::support::*;
use crate::write_with_python;

const WRITE: &str = "
import base64, datetime, decimal, json, fastavro, pyarrow, pyarrow.feather, pyarrow.ipc, pyarrow.parquet
at = datetime.datetime(2026, 1, 2, 3, 4, 5, 678000, datetime.timezone.utc)
rows = [dict(id=2**53 + 1, kind='cold', load=12, price=decimal.Decimal('0.10'), at=at, day=at.date(), raw=b'\\xff',
             stops=[1, None], owner={'name': ''}),
        dict(id=2, kind='warm', load=260, price=None, at=None, day=None, raw=None, stops=[], owner=None),
        dict(id=3, kind='cold', load=None, price=None, at=None, day=None, raw=b'', stops=None, owner={'name': None})]
with open('t.json', 'w') as file:
    json.dump(rows, file, default=lambda it: base64.b64encode(it).decode() if isinstance(it, bytes) else str(it))

table = pyarrow.Table.from_pylist(rows)
table = table.set_column(1, 'kind', table['kind'].dictionary_encode())
pyarrow.parquet.write_table(table, 'groups.parquet', row_group_size=1)
for codec in ['uncompressed', 'lz4', 'zstd']:
    pyarrow.feather.write_feather(table, f'{codec}.feather', compression=codec, chunksize=2)
with pyarrow.ipc.new_stream('stream.arrows', table.schema) as writer:
    writer.write_table(table, max_chunksize=1)

types = dict(id='long', kind={'type': 'enum', 'name': 'Kind', 'symbols': ['cold', 'warm']}, load='int',
             price={'type': 'bytes', 'logicalType': 'decimal', 'precision': 9, 'scale': 2},
             at={'type': 'long', 'logicalType': 'timestamp-millis'}, day={'type': 'int', 'logicalType': 'date'},
             raw='bytes', stops={'type': 'array', 'items': ['null', 'long']},
             owner={'type': 'record', 'name': 'Owner', 'fields': [{'name': 'name', 'type': ['string', 'null']}]})
schema = {'type': 'record', 'name': 'T', 'fields': [{'name': k, 'type': ['null', v]} for k, v in types.items()]}
for codec in ['null', 'deflate']:
    with open(f'{codec}.avro', 'wb') as file:
        fastavro.writer(file, schema, rows, codec=codec, sync_interval=1)
";

#[test]
fn arrow_and_avro_files_give_the_rows_of_the_same_json() {
    let properties = [
        "{name: id, logicalType: integer, primaryKey: true}",
        "{name: kind, logicalType: string}",
        "{name: load, logicalType: integer, logicalTypeOptions: {format: i8}}",
        "{name: price, logicalType: number, physicalType: 'decimal(9,2)'}",
        "{name: at, logicalType: timestamp}",
        "{name: day, logicalType: date}",
        "{name: raw, physicalType: binary}",
        "{name: stops, logicalType: array, items: {logicalType: integer}}",
        "{name: owner, logicalType: object, properties: [{name: name, logicalType: string}]}",
    ];
    let project = Project::new();
    project.write("c.yaml", contract("t", "1.0.0", "strict: true", &properties));
    write_with_python(&project, WRITE);
    let good_rows = |file: &str| {
        let ran = project.check(&format!("c.yaml {file} --good-rows good.jsonl")).expect(1);
        assert_eq!(ran.broken_rules(), ["t.load type fail 1"], "{file}");
        project.json_lines("good.jsonl")
    };
    let expected = good_rows("t.json");
    assert_eq!(expected.len(), 2);
    let arrow = ["uncompressed.feather", "lz4.feather", "zstd.feather", "stream.arrows"];
    for file in arrow.into_iter().chain(["groups.parquet", "null.avro", "deflate.avro"]) {
        assert_eq!(good_rows(file), expected, "{file}");
    }
}
