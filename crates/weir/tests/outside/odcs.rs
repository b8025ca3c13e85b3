//! The examples of the Open Data Contract Standard, and the contracts and data of datacontract-cli's tests.

use std::path::Path;

use crate::corpus;
use crate::support::*;

fn weir(folder: &Path, arguments: &[&str]) -> Ran {
    let project = Project::new();
    run(project.command(arguments).current_dir(folder), b"")
}

#[test]
fn the_examples_are_valid_and_the_invalid_contracts_are_not() {
    for (folder, count, status) in [("odcs/examples", 19, 0), ("odcs/invalid", 19, 1)] {
        let (folder, mut wrong) = (corpus(folder), Vec::new());
        let files = files_under(&folder, ".yaml");
        assert_eq!(files.len(), count);
        for file in files {
            let ran = weir(&folder, &["lint", file.to_str().unwrap()]);
            wrong.extend((ran.status != status).then(|| format!("{}\n{}{}", file.display(), ran.out, ran.err)));
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}

#[track_caller]
fn assert_verdict(ran: Ran, case: &str, verdict: &str, broken: &[&str]) {
    assert_eq!(ran.broken_rules(), broken, "{case}");
    assert_eq!((ran.json()["verdict"].as_str(), ran.status), (Some(verdict), i32::from(verdict == "fail")), "{case}");
}

#[test]
fn the_inline_pairs_give_their_verdicts() {
    let orphan = ["line_items.order_id foreignKey fail 1"];
    let cases: [(&str, &str, &[&str]); 17] = [
        ("fk-orphan", "fail", &orphan),
        ("fk-null-key", "pass", &[]),
        ("fk-composite", "fail", &["shipments.order_id, line_no foreignKey fail 1"]),
        ("fk-physical-names", "fail", &orphan),
        ("fk-from-other-schema", "warn", &["orders foreignKey warn 0"]),
        ("percent-nulls", "pass", &[]),
        ("percent-invalid", "fail", &["orders.amount invalidValues fail 2"]),
        ("percent-severity-warning", "warn", &["orders.amount invalidValues warn 2"]),
        ("invalid-values-no-arguments", "warn", &["orders.email invalidValues warn 0"]),
        ("rowcount-percent", "warn", &["orders rowCount warn 0"]),
        ("pk-composite", "pass", &[]),
        ("json-two-faults", "fail", &["orders.qty minimum fail 1", "orders.status required fail 1"]),
        ("json-optional-object-absent", "pass", &[]),
        ("json-enum-null", "pass", &[]),
        ("json-two-files", "fail", &["orders.status required fail 2"]),
        ("ndjson-required", "fail", &["orders.status required fail 1"]),
        ("json-autodetect-array", "pass", &[]),
    ];
    let folder = corpus("odcs/pairs/inline");
    assert_eq!(files_under(&folder, ".yaml").len(), cases.len());
    for (case, verdict, broken) in cases {
        let ran = weir(&folder, &["check", &format!("{case}/contract.odcs.yaml"), "--format", "json"]);
        assert_verdict(ran, case, verdict, broken);
    }
}

#[test]
fn the_file_pairs_give_their_verdicts() {
    let (two, three) = (
        "schema-evolution/odcs-datacontract-cities-version-2.yaml",
        "schema-evolution/odcs-datacontract-cities-version-3.yaml",
    );
    let cases: [(&str, &str, &str, &[&str]); 12] = [
        // Upstream fails this for an absent optional column. In Weir that passes, with a notice.
        (two, "historical-csv", "pass", &[]),
        // The same, and upstream has come to agree.
        (two, "historical-json", "pass", &[]),
        (two, "current-csv", "pass", &[]),
        (two, "mixed-schema-csv", "pass", &[]),
        (two, "current-csv-invalid", "fail", &["cities.population minimum fail 1"]),
        (two, "current-json", "pass", &[]),
        (two, "mixed-schema-json", "pass", &[]),
        (three, "historical-csv", "fail", &["cities.population required fail 2"]),
        ("row-filter/datacontract.yaml", "local", "fail", &["orders rowCount fail 1"]),
        ("quality-id/datacontract.yaml", "local", "pass", &[]),
        ("quality-dimensions/datacontract.yaml", "local", "pass", &[]),
        ("parquet/datacontract_number_no_precision.odcs.yaml", "production", "pass", &[]),
    ];
    for (contract, server, verdict, broken) in cases {
        let arguments = ["check", &format!("fixtures/{contract}"), "--server", server, "--format", "json"];
        let mut ran = weir(&corpus("odcs/pairs/files"), &arguments);
        if contract == two && server.starts_with("historical") {
            ran = ran.says("optional columns that the data lacks: population");
        }
        assert_verdict(ran, &format!("{contract} on {server}"), verdict, broken);
    }
}

#[test]
fn the_older_specification_is_refused_by_name() {
    let folder = corpus("odcs/pairs/files");
    let mut older = files_under(&folder, ".yaml");
    older.retain(|file| std::fs::read_to_string(file).unwrap().contains("dataContractSpecification"));
    assert_eq!(older.len(), 12);
    for file in older {
        weir(&folder, &["check", file.to_str().unwrap()]).expect(1).says("the older Data Contract Specification");
    }
}
