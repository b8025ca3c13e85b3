//! `examples/exchange`, as docs/change-capture.md tells it.

use super::*;
use crate::in_repository;

#[test]
fn a_split_column_fails_the_test_until_it_is_mapped_and_consumers_never_notice() {
    let (mut project, example) = (Project::new(), in_repository("examples/exchange"));
    for file in files_under(&example, "").iter().filter(|path| path.is_file()) {
        project.write(file.strip_prefix(&example).unwrap().to_str().unwrap(), std::fs::read(file).unwrap());
    }
    let server = setting("WEIR_POSTGRES_URL");
    let test = |project: &Project| project.run(&["test", ".", "--postgres", &server]);
    project.run(&["test", "."]).expect(2).says("--postgres");
    test(&project).expect(0);

    let database =
        Database::new(&(project.read("migrations/001_trades.sql") + &project.read("tests/seeds/001_trades.sql")));
    project.reading_from("exchange_db", "postgres", "exchange_trades", &database.settings("trades"), "");
    database.start(&mut project);
    let seen = "select _op, trade_id, pair from history.trades order by trade_id, _offset";
    project.await_rows(seen, json!([["insert", 1, "EUR/USD"], ["insert", 2, "USD/JPY"]]));

    let split = project.read("split/002_split_pair.sql");
    project.write("migrations/002_split_pair.sql", &split);
    test(&project).expect(1).says("trades: 2 records in quarantine").says("pair");

    let (private, pipeline) = ("contracts/exchange_trades.odcs.yaml", "pipelines/trades.yaml");
    let parts = "      - {name: base, logicalType: string}\n      - {name: quote, logicalType: string}\n";
    project.write(private, project.read(private).replace("version: 1.0.0", "version: 1.1.0") + parts);
    project.write(pipeline, project.read(pipeline).replace(" pair,", " coalesce(pair, base || '/' || quote) as pair,"));
    test(&project).expect(0);
    assert_eq!(database.run("select count(*) from pg_database where datname like 'weir_test_%'"), "0");

    project.run(&["apply", "."]).expect(0);
    database.run(&split);
    database.run(
        "update trades set desk_note = 'checked' where id = 1;
         insert into trades (id, base, quote, price, traded_at) values (3, 'GBP', 'CHF', 1.1, now())",
    );
    project.await_rows(seen, json!([["insert", 1, "EUR/USD"], ["insert", 2, "USD/JPY"], ["insert", 3, "GBP/CHF"]]));
    assert_eq!(project.sql("select pair, base from exchange_trades where id = 1"), json!([[null, "EUR"]]));
    assert_eq!(project.count("quarantine.trades"), 0);
}
