//! Real PostgreSQL clients, reading from Weir.

use std::process::Command;

use serde_json::json;

use crate::support::*;
use crate::{python, setting};

const KINDS: &[&str] = &[
    "{name: id, logicalType: integer, primaryKey: true}",
    "{name: Note, logicalType: string}",
    "{name: ratio, logicalType: number}",
    "{name: ok, logicalType: boolean}",
    "{name: day, logicalType: date}",
    "{name: at, logicalType: timestamp}",
    "{name: tags, logicalType: array, items: {logicalType: string}}",
];

struct Wired {
    project: Project,
    address: String,
}

impl Wired {
    fn new() -> Self {
        let mut project = Project::new();
        project.write("readings.odcs.yaml", readings("1.0.0", 100));
        project.write("kinds.odcs.yaml", contract("kinds", "1.0.0", "", KINDS));
        project.start_with(&["serve", ".", "--pg", "127.0.0.1:0"]);
        let log = project.read("server.log");
        let address = log.split_once("PostgreSQL clients address=").unwrap().1.lines().next().unwrap().to_owned();
        let records: Vec<_> =
            (0..180).map(|second| reading(["a", "b"][second as usize % 2], second, second / 60)).collect();
        project.push("readings", &records);
        let odd = json!({"id": 9_007_199_254_740_993_i64, "Note": "it's \"ü\"; $1 \\", "ratio": 3.5e-12, "ok": true,
            "day": "1999-12-31", "at": "2026-03-01T08:00:00.25Z", "tags": ["x", "y"]});
        project.push("kinds", &[json!({"id": 1}), odd]);
        Self { project, address }
    }

    fn url(&self, token: &str, database: &str) -> String {
        format!("postgresql://someone:{token}@{}/{database}", self.address)
    }

    fn token(&self, arguments: &str) -> String {
        let arguments: Vec<_> = ["token", "create"].into_iter().chain(arguments.split(' ')).collect();
        self.project.run(&arguments).expect(0).out.trim().to_owned()
    }

    fn psql_at(&self, url: &str, script: &str) -> Ran {
        let mut command = Command::new(setting("WEIR_PSQL"));
        command.args([
            "--no-psqlrc",
            "--quiet",
            "--tuples-only",
            "--no-align",
            "--no-password",
            "--set",
            "ON_ERROR_STOP=1",
            url,
        ]);
        run(command.env("PGCLIENTENCODING", "UTF8"), script.as_bytes())
    }

    fn psql(&self, script: &str) -> Ran {
        self.psql_at(&self.url(&self.project.token, "default"), script)
    }

    fn lines(&self, script: &str) -> Vec<String> {
        self.psql(script).expect(0).out.lines().map(str::to_owned).collect()
    }
}

#[test]
fn psql_reads_values_and_describes_tables() {
    let weir = Wired::new();
    assert_eq!(
        weir.lines("select id, note, ratio, ok, day, at, tags from kinds order by id"),
        ["1||||||", r#"9007199254740993|it's "ü"; $1 \|3.5e-12|t|1999-12-31|2026-03-01 08:00:00.25+00|["x","y"]"#]
    );
    assert_eq!(
        weir.lines(r"select max(at) at time zone 'Asia/Kolkata', 12345678901234567890.12::numeric(30, 2), '\x00ff'::bytea from kinds"),
        [r"2026-03-01 13:30:00.25+05:30|12345678901234567890.12|\x00ff"]
    );
    assert_eq!(weir.lines("select count(*)::int + 1, max(indexrelid) from pg_index"), ["1|"]);
    assert_eq!(weir.lines("with pg_own as (select 7) select * from pg_own"), ["7"]);
    assert_eq!(weir.lines(r"\dT pg_catalog.json"), ["pg_catalog|json|"]);
    assert_eq!(weir.lines(r"\dt"), ["public|kinds|table|weir", "public|readings|table|weir"]);
    assert_eq!(weir.lines(r"\dt quarantine.k*"), ["quarantine|kinds|table|weir"]);
    let described = weir.lines(r"\d kinds");
    assert_eq!(described[..3], ["id|bigint|||", "Note|text|||", "ratio|double precision|||"]);
    assert_eq!(described[5..7], ["at|timestamp with time zone|||", "tags|json|||"]);
    assert!(weir.lines(r"\dn").contains(&"system|weir".to_owned()));
    assert!(weir.lines(r"\l")[0].starts_with("default|weir|UTF8"));
    assert_eq!(weir.lines(r"\d+ readings").len(), weir.lines(r"\d readings").len());
    assert_eq!(weir.lines("\\set FETCH_COUNT 7\nselect * from readings;").len(), 180);
    // A subquery among the columns is what the translation for the catalog must never get hold of.
    assert_eq!(weir.lines("select (select max(value) from readings) as current_version from kinds"), ["2", "2"]);
}

#[test]
fn it_only_reads_and_only_with_a_token_of_that_tenant() {
    let weir = Wired::new();
    for change in ["delete from readings", "insert into kinds values (5)", "create table t (a int)", "drop table kinds"]
    {
        weir.psql(change).expect(3).says("only queries can be run");
    }
    weir.psql("copy readings to '/tmp/readings.csv'").expect(3).says("COPY is not supported");
    weir.psql("select * from '/etc/hostname'").expect(3).says("there is no table");
    weir.psql("set time zone 'Europe/Oslo'").expect(3).says("always UTC");
    weir.psql("set statement_timeout = 50; select count(*) from generate_series(1, 100000000000) where value % 7 = 8;")
        .expect(3)
        .says("statement_timeout");
    assert_eq!(weir.project.count("readings"), 180);

    weir.project.run(&["tenant", "create", "acme"]).expect(0);
    let (producer, foreign) = (weir.token("--role producer"), weir.token("--role viewer --tenant acme"));
    let refused = |token: &str, database| weir.psql_at(&weir.url(token, database), "select 1").expect(2);
    refused("wrong", "default").says("the token is not known");
    refused("anonymous", "default").says("the token is not known");
    refused(&producer, "default").says("needs the role viewer");
    refused(&foreign, "default").says("is for the tenant `acme`");
    refused(&weir.project.token, "acne").says("there is no tenant");
    let abroad = weir.url(&foreign, "weir");
    weir.psql_at(&abroad, "select * from readings").expect(3).says("there is no table `readings`");
    let listed = "select current_database(), count(*) from information_schema.tables where table_schema = 'public'";
    assert_eq!(weir.psql_at(&abroad, listed).expect(0).out, "acme|0\n");
}

#[test]
fn pandas_and_pythons_drivers_read_queries_and_tables() {
    let weir = Wired::new();
    let seen = python(include_str!("clients.py"), &[&weir.url(&weir.token("--role viewer"), "weir")]);
    let row = "9007199254740993|it's \"ü\"; $1 \\|3.5e-12|True|1999-12-31|2026-03-01 08:00:00.250000+00:00";
    for driver in ["psycopg2", "psycopg"] {
        let expected = json!({
            "means": [["a", 1.0], ["b", 1.0]], "table": [180, "datetime64[us, UTC]", "float64"], "tables": ["kinds", "readings"],
            "chunks": [100, 80], "found": row, "after_error": 180,
        });
        assert_eq!(seen[driver], expected, "{driver}");
    }
    let exact = "-12345.00600|18446744073709551615|1 day, 1:00:00.500000|b'\\x00\\xff'|08:30:00|-inf";
    assert_eq!(seen["asyncpg"], json!({"found": row, "exact": exact, "cursor": 180, "cancelled": true}));
    assert_eq!(seen["binary"], json!({"found": row, "exact": exact}));
    assert_eq!(seen["text"], json!({"found": row, "exact": exact}));
}

/// Grafana is in no package registry, so these are the queries that its editor and its macros make.
#[test]
fn grafanas_queries_list_tables_and_draw_a_panel() {
    let weir = Wired::new();
    let path = "string_to_array(current_setting('search_path'),',')";
    let is_on_path = format!(
        "quote_ident(table_schema) IN (SELECT CASE WHEN trim(s[i]) = '\"$user\"' THEN user ELSE trim(s[i]) END \
         FROM generate_series(array_lower({path},1), array_upper({path},1)) as i, {path} s)"
    );
    assert_eq!(weir.lines("SELECT current_setting('server_version_num')::int/100 as version"), ["1600"]);
    assert!(weir.lines("SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'").is_empty());
    let tables = weir.lines(&format!(
        "SELECT CASE WHEN {is_on_path} THEN quote_ident(table_name) \
         ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS \"table\" FROM information_schema.tables \
         WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog') \
         ORDER BY CASE WHEN {is_on_path} THEN 0 ELSE 1 END, 1"
    ));
    assert_eq!(tables[..3], ["kinds", "readings", "flags.readings"]);
    let columns = |table: &str| {
        weir.lines(&format!(
            "SELECT quote_ident(column_name) AS \"column\", data_type AS \"type\" FROM information_schema.columns \
             WHERE CASE WHEN array_length(parse_ident('{table}'),1) = 2 \
             THEN quote_ident(table_schema) = (parse_ident('{table}'))[1] AND quote_ident(table_name) = (parse_ident('{table}'))[2] \
             ELSE quote_ident(table_name) = '{table}' AND {is_on_path} END"
        ))
    };
    assert_eq!(columns("kinds")[..2], ["id|bigint", "\"Note\"|text"]);
    assert!(columns("system.scores").contains(&"window_start|timestamp with time zone".to_owned()));

    let start = weir.lines("SELECT extract(epoch from min(at)) as \"time\" FROM readings")[0].parse::<u64>().unwrap();
    let panel = weir.lines(&format!(
        "SELECT floor(extract(epoch from at)/60)*60 AS \"time\", device AS metric, avg(value) FROM readings \
         WHERE at BETWEEN '{}' AND '{}' AND device IN ('b') GROUP BY 1, 2 ORDER BY 1",
        time(60),
        time(170).replace("+00:00", ".123456789Z"),
    ));
    assert_eq!(panel, [format!("{}|b|1", start + 60), format!("{}|b|2", start + 120)]);
}
