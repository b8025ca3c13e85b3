//! Delta tables that Python's `deltalake` wrote, and Weir's own.

use serde_json::{Value, json};

use crate::support::*;
use crate::write_with_python;

const PROPERTIES: [&str; 4] = [
    "{name: id, logicalType: integer, primaryKey: true}",
    "{name: site, logicalType: string}",
    "{name: day, logicalType: date}",
    "{name: stops, logicalType: array, items: {logicalType: integer}}",
];

/// Writes the table `lake/trips`: partitioned, with a checkpoint, and with files that later versions removed.
pub const WRITE_TRIPS: &str = "
import datetime, deltalake, pyarrow
def rows(ids, site):
    return pyarrow.table({'id': ids, 'site': pyarrow.array([site] * len(ids), pyarrow.string()),
                          'day': [datetime.date(2026, 1, n) for n in ids], 'stops': [[n, None] for n in ids]})
deltalake.write_deltalake('lake/trips', rows([1, 2], 'a/b 100%'), partition_by=['site', 'day'])
deltalake.DeltaTable('lake/trips').create_checkpoint()
deltalake.write_deltalake('lake/trips', rows([3], None), mode='append')
deltalake.DeltaTable('lake/trips').delete('id = 2')
";

pub fn trips_contract() -> String {
    contract("trips", "1.0.0", "strict: true", &PROPERTIES)
}

pub fn trips() -> [Value; 2] {
    [
        json!({"id": 1, "site": "a/b 100%", "day": "2026-01-01", "stops": [1, null]}),
        json!({"id": 3, "site": null, "day": "2026-01-03", "stops": [3, null]}),
    ]
}

pub fn good_rows(project: &Project) -> Vec<Value> {
    let mut rows = project.json_lines("good.jsonl");
    rows.sort_by_key(|row| row["id"].as_i64());
    rows
}

#[test]
fn the_newest_version_is_read_with_its_partition_values_and_so_is_a_streams_own_table() {
    let mut project = Project::serving(&[&trips_contract()]);
    write_with_python(&project, WRITE_TRIPS);
    project.run(&["push", "trips", "lake/trips"]).expect(0);
    project.stop();
    project.write("draft.yaml", project.run(&["infer", "lake/trips/"]).expect(0).says("name: trips").out);
    project.check("draft.yaml lake/trips").expect(0);
    let server =
        |path| format!("{}servers: [{{server: s, type: local, format: delta, path: '{path}'}}]", trips_contract());
    project.write("served.yaml", server("lake/{object}"));
    for arguments in ["c0.odcs.yaml lake/trips/", "served.yaml", "c0.odcs.yaml .weir/tables/default/trips"] {
        project.check(&format!("{arguments} --good-rows good.jsonl")).expect(0);
        assert_eq!(good_rows(&project), trips(), "{arguments}");
    }
    project.write("served.yaml", server("lake/trips/site=*/*/*.parquet"));
    project.check("served.yaml").expect(2).says("is not a Delta table");
}

/// Writes a table by hand, since `deltalake` writes neither deletion vectors nor renamed columns.
/// Of the ids 0 to 4, in a column that was once `old`, a vector deletes 1 and 3.
const WRITE_WITH_FEATURES: &str = r#"
import json, struct, zlib, pyarrow, pyarrow.parquet
def table(name, features, path='part.parquet'):
    os.makedirs(f'{name}/_delta_log')
    pyarrow.parquet.write_table(pyarrow.table({'old': range(5)}), f'{name}/part.parquet')
    bitmap = struct.pack('<IQI', 1681511377, 1, 0) + struct.pack('<IIHHIHH', 12346, 1, 0, 1, 16, 1, 3)
    with open(f'{name}/vector.bin', 'wb') as file:
        file.write(b'\x01' + struct.pack('>I', len(bitmap)) + bitmap + struct.pack('>I', zlib.crc32(bitmap)))
    mapping = {'delta.columnMapping.id': 1, 'delta.columnMapping.physicalName': 'old'}
    schema = {'type': 'struct', 'fields': [{'name': 'id', 'type': 'long', 'nullable': True, 'metadata': mapping}]}
    vector = {'storageType': 'p', 'pathOrInlineDv': 'file://' + os.path.abspath(f'{name}/vector.bin'), 'offset': 1,
              'sizeInBytes': len(bitmap), 'cardinality': 2}
    actions = [
        {'protocol': {'minReaderVersion': 3, 'minWriterVersion': 7, 'readerFeatures': features, 'writerFeatures': features}},
        {'metaData': {'id': name, 'format': {'provider': 'parquet', 'options': {}}, 'schemaString': json.dumps(schema),
                      'partitionColumns': [], 'configuration': {'delta.columnMapping.mode': 'name'}}},
        {'add': {'path': path, 'partitionValues': {}, 'size': os.path.getsize(f'{name}/part.parquet'),
                 'modificationTime': 0, 'dataChange': True, 'deletionVector': vector}}]
    with open(f'{name}/_delta_log/{0:020}.json', 'w') as file:
        file.write('\n'.join(map(json.dumps, actions)))
known = ['columnMapping', 'deletionVectors']
table('modern', known)
table('future', known + ['timeTravelForwards'])
table('vacuumed', known, 'gone.parquet')
table('clone', known, 'memory://elsewhere/part.parquet')
"#;

#[test]
fn table_features_are_applied_or_refused_and_never_ignored() {
    let project = Project::new();
    project.write("c.yaml", trips_contract());
    write_with_python(&project, WRITE_WITH_FEATURES);
    project.check("c.yaml modern --good-rows good.jsonl").expect(0);
    assert_eq!(good_rows(&project).iter().map(|row| &row["id"]).collect::<Vec<_>>(), [0, 2, 4]);
    project.check("c.yaml future").expect(2).says("timeTravelForwards");
    project.check("c.yaml vacuumed").expect(2).says("gone.parquet");
    project.check("c.yaml clone").expect(2).says("on another server");
    project.write("modern/part.parquet", "PAR1 and no more");
    project.check("c.yaml modern").expect(2).says("cannot read it as a Delta table");
}
