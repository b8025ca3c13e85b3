//! Tables in a real PostgreSQL.

use std::process::Command;

use serde_json::json;
use url::Url;

use crate::setting;
use crate::support::*;

/// Gives the values that the script selects.
pub fn psql(script: &str) -> String {
    let mut command = Command::new(setting("WEIR_PSQL"));
    command.args([
        "--no-psqlrc",
        "--quiet",
        "--tuples-only",
        "--no-align",
        "--set",
        "ON_ERROR_STOP=1",
        &setting("WEIR_POSTGRES_URL"),
    ]);
    run(command.env("PGCLIENTENCODING", "UTF8"), script.as_bytes()).expect(0).out
}

/// Makes a database with this script, and gives its address.
pub fn database(name: &str, script: &str) -> Url {
    psql(&format!("drop database if exists {name};\ncreate database {name};\n\\connect {name}\n{script}"));
    Url::parse(&setting("WEIR_POSTGRES_URL")).unwrap().join(name).unwrap()
}

#[test]
fn values_come_through_whatever_the_settings_of_the_database() {
    let url = database(
        "kinds",
        r#"alter database kinds set timezone = 'Asia/Kolkata'; alter database kinds set datestyle = 'German';
        alter database kinds set extra_float_digits = -9; alter database kinds set bytea_output = 'escape';
        create domain blob as bytea; create schema "Odd.One";
        create table "Odd.One"."a ""b""; --" (r int8, t text, "x""y" float8, exact numeric(30, 10), cost money, at timestamptz,
            local timestamp, day date, grid int[], doc json, raw blob, raws bytea[], ok bool);
        insert into "Odd.One"."a ""b""; --" values
            (9007199254740993, '', 0.30000000000000004, 12345678901234567890.0123456789, 1234.5, '2026-01-02 03:04:05.678+01',
             '2026-01-02 03:04', '2026-01-02', '{1,NULL}', e'{"a":\n\t[1, "\\n"]}', decode(repeat('ff', 60), 'hex'), array['\x00'::bytea, null], true),
            (2, e'é\\N\t"\n\\', 'NaN', null, null, null, null, null, '{}', null, '', '{}', false),
            (3, null, '-Infinity', null, null, null, null, null, null, null, null, null, null);"#,
    );
    let properties = [
        "{name: r, logicalType: integer}",
        "{name: t, logicalType: string, quality: [{metric: nullValues, mustBe: 1}]}",
        "{name: 'x\"y', logicalType: number}",
        "{name: exact, logicalType: number, physicalType: 'decimal(30,10)'}",
        "{name: cost, logicalType: number}",
        "{name: at, logicalType: timestamp}",
        "{name: local, logicalType: timestamp, logicalTypeOptions: {defaultTimezone: Europe/Berlin}}",
        "{name: day, logicalType: date}",
        "{name: grid, logicalType: array, items: {logicalType: integer}}",
        "{name: doc, logicalType: object}",
        "{name: raw, physicalType: bytea}",
        "{name: raws, logicalType: array, items: {physicalType: bytea}}",
        "{name: ok, logicalType: boolean}",
    ];
    let project = Project::new();
    project.write("c.yaml", contract("t", "1.0.0", "strict: true", &properties));
    let table = r#""Odd.One".a+"b";+--"#;
    project.check(&format!("c.yaml {url}?sslmode=require&table={table} --good-rows good.jsonl")).expect(0);
    let rows = project.json_lines("good.jsonl");
    let column = |name: &str| json!(rows.iter().map(|row| &row[name]).collect::<Vec<_>>());
    assert_eq!(column("r"), json!([9_007_199_254_740_993_i64, 2, 3]));
    assert_eq!(column("t"), json!(["", "é\\N\t\"\n\\", null]));
    assert_eq!(column("x\"y"), json!([0.300_000_000_000_000_04, "NaN", "-inf"]));
    assert_eq!(column("grid"), json!([[1, null], [], null]));
    assert_eq!(column("raw"), json!(["/".repeat(80), "", null]));
    assert_eq!(column("raws"), json!([["AA==", null], [], null]));
    assert_eq!(column("ok"), json!([true, false, null]));
    assert!(project.read("good.jsonl").contains("12345678901234567890.0123456789"));
    assert_eq!(
        json!(["cost", "at", "local", "day", "doc"].map(|name| &rows[0][name])),
        json!([1234.5, "2026-01-02T02:04:05.678Z", "2026-01-02T02:04:00Z", "2026-01-02", "{\"a\":[1,\"\\n\"]}"])
    );
}

#[test]
fn a_server_gives_each_object_its_table_and_other_commands_take_one() {
    let url = database(
        "shop",
        "create schema sales; create table sales.order_head as select generate_series(1, 50000) as id;
         create view sales.lines as select id + 1 as order_id from sales.order_head;
         create table sales.refunds (amount int);",
    );
    let server =
        "servers: [{server: db, type: postgres, host: 127.0.0.1, port: '${PORT}', database: shop, schema: sales}]";
    let schema = "schema:
      - {name: orders, physicalName: ORDER_HEAD, properties: [{name: id, logicalType: integer, primaryKey: true}]}
      - {name: lines, properties: [{name: order_id, logicalType: integer, relationships: [{to: orders.id}]}]}
      - {name: refunds, properties: [{name: amount, required: true}, {name: reason, required: true}]}";
    let project = Project::serving(&[&contract_of(&[server, schema])]);
    let (port, password) = (url.port().unwrap().to_string(), url.password().unwrap());
    let variables = [("PORT", &*port), ("PGUSER", url.username()), ("PGPASSWORD", password)];
    let broken = ["lines.order_id foreignKey fail 1", "refunds.reason required fail 0"];
    assert_eq!(project.check_with("c0.odcs.yaml", &variables).expect(1).hides(password).broken_rules(), broken);

    let [orders, lines, refunds] = ["order_head", "lines", "refunds"].map(|name| format!("{url}?table=sales.{name}"));
    let ran = project.check(&format!("c0.odcs.yaml {lines} {orders} refunds={refunds} --bad-rows bad.csv"));
    assert_eq!(ran.expect(1).hides(password).broken_rules(), broken);
    assert!(project.read("bad.lines.csv").contains(&format!("50000,postgres://127.0.0.1:{port}/shop/sales/lines,")));

    project.run(&["push", "orders", &orders]).expect(0).hides(password);
    assert_eq!(project.count("orders"), 50000);
    project.run(&["profile", &lines]).expect(0).says("order_id").hides(password);
    project.write("draft.yaml", project.run(&["infer", &lines]).expect(0).says("name: lines").hides(password).out);
    project.check(&format!("draft.yaml {lines}")).expect(0);
}

#[test]
fn a_failure_gives_its_cause_and_never_the_password() {
    let url = database(
        "faults",
        "create sequence counter; create view writing as select nextval('counter') as id;
         create view failing as select 1 / (5000 - n) as id from generate_series(1, 9000) as n;",
    );
    let (project, password) = (Project::new(), url.password().unwrap());
    project.write("c.yaml", contract("t", "1.0.0", "", &["{name: id}"]));
    for (data, cause) in [
        (format!("{url}?table=absent"), "there is no table \"absent\""),
        (format!("{url}?table=writing"), "read-only transaction"),
        (format!("{url}?table=failing"), "division by zero"),
        (format!("{url}"), "must name one table"),
        (format!("{url}?table=t&sslmode=odd"), "cannot use the PostgreSQL settings"),
        (format!("typo={url}?table=t"), "no schema object `typo`"),
        (format!("{url}?table=t").replace(password, &format!("{password}x")), "password authentication failed"),
        (format!("{url}?table=t").replace(password, &format!("{password}/x")), "not a PostgreSQL address"),
        (format!("postgres://127.0.0.1:{}/{password}@127.0.0.1/db?table=t", url.port().unwrap()), "percent-encode"),
    ] {
        project.check(&format!("c.yaml {data}")).expect(2).says(cause).hides(password);
    }
}
