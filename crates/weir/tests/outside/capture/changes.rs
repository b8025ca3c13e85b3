use super::*;

#[test]
fn a_snapshot_is_followed_by_every_kind_of_change() {
    let database = Database::new(&format!("{THINGS} insert into things values (1, 1), (2, 2), (3, 3);"));
    let project = database.mirrored("things", &things(&[]));
    database.run(
        "begin; insert into things values (9, 9); rollback;
         insert into things values (4, 4); update things set level = 20 where id = 2;
         update things set id = 30 where id = 3; delete from things where id = 1;",
    );
    project.await_rows("select id, level from things order by 1", json!([[2, 20], [4, 4], [30, 3]]));
    database.run("begin; insert into things values (5, 5); truncate things; insert into things values (2, 6); commit");
    project.await_rows("select id, level from things", json!([[2, 6]]));
    let history = project.sql("select _op, level, _reason from history.things where id = 2 order by _offset");
    let truncated = json!(["delete", 20, "the table was truncated"]);
    assert_eq!(history, json!([["insert", 2, null], ["update", 20, null], truncated, ["insert", 6, null]]));

    project.run(&["connectors", "delete", "db"]).expect(0);
    assert_eq!(
        (database.slots("count(*)"), database.run("select count(*) from pg_publication")),
        ("0".into(), "0".into())
    );
}

#[test]
fn values_are_the_same_in_the_snapshot_and_the_log_whatever_the_databases_settings() {
    let row = r#"9007199254740993, 'a''\', 0.1, 'NaN', '2026-01-02 03:04:05.678+02', '2026-01-02', '\xff00', true, '{"k": [1]}',
        '[0:1]={"a \"b\"",NULL}', '{{1,2},{3,4}}', -1234.5, '1 day 2 hours', 'busy'"#;
    let database = Database::new(&format!(
        r#"create type state as enum ('idle', 'busy'); create domain grid as int[];
        create table "Odd things" (id int primary key, big int8, "x""; --" text, ratio float4, exact numeric, at timestamptz, day date, raw bytea,
            is_on bool, doc jsonb, words text[], grid grid, cost money, span interval, state state, twice int generated always as (id * 2) stored);
        insert into "Odd things" values (1, {row});
        select current_database() as name \gset
        alter database :name set datestyle = 'SQL, DMY'; alter database :name set timezone = 'Asia/Tokyo'; alter database :name set bytea_output = 'escape';"#
    ));
    let declared = ["{name: id, logicalType: integer, primaryKey: true}", "{name: at, logicalType: timestamp}"];
    let mut project = Project::new();
    project.write("c0.odcs.yaml", contract("things", "1.0.0", "mode: upsert", &declared));
    let settings = database.settings("Odd things").replace("tls: none", "tls: {ca: {secret: CA}}");
    project.reading_from("db", "postgres", "things", &settings, "");
    database.start(&mut project);
    project.counts_after("things", 1);
    database.run(&format!(r#"insert into "Odd things" values (2, {row})"#));
    assert_eq!(project.counts_after("things", 2), [2, 0, 0]);
    let rows = project.sql("select distinct at, _extra from things");
    assert_eq!((rows.as_array().unwrap().len(), &rows[0][0]), (1, &json!("2026-01-02T01:04:05.678Z")));
    let expected = json!({"big": 9_007_199_254_740_993_i64, "x\"; --": "a'\\", "ratio": 0.1, "exact": "NaN", "day": "2026-01-02", "raw": "/wA=",
        "is_on": true, "doc": {"k": [1]}, "words": ["a \"b\"", null], "grid": [[1, 2], [3, 4]], "cost": -1234.5, "span": "P1DT2H", "state": "busy"});
    assert_eq!(rows[0][1].as_str().unwrap().parse::<Value>().unwrap(), expected);
}

#[test]
fn large_values_that_did_not_change_are_kept_as_they_were_at_the_time() {
    let database = Database::new(&format!(
        "{THINGS} alter table things add doc jsonb, add spare text, alter doc set storage external, alter spare set storage external;
         insert into things values (1, 0, repeat('a', 9000), json_build_object('k', repeat('b', 9000)), repeat('c', 9000));"
    ));
    let mut project = database.mirrored("things", &things(&["{name: doc, logicalType: object}"]));
    project.counts_after("things", 1);
    // So that the table has moved on by the time that these are read.
    let mut meanwhile = |script: &str| {
        eventually("the snapshot", || {
            (database.run("select count(*) from pg_stat_replication r join pg_stat_activity a using (pid) where datname = current_database() and r.state = 'streaming'") == "1").then_some(())
        });
        project.stop();
        database.run(script);
        database.start(&mut project);
    };
    meanwhile(
        "update things set level = 1; update things set id = 2, level = 2; update things set level = 3, note = repeat('z', 9001);
         update things set level = 4;",
    );
    let history = "select id, level, length(note), length(doc) > 9000, length(_extra) > 9000 from history.things where _op <> 'delete' order by level";
    let kept = |id, level, length| json!([id, level, length, true, true]);
    project.await_rows(
        history,
        json!([kept(1, 0, 9000), kept(1, 1, 9000), kept(2, 2, 9000), kept(2, 3, 9001), kept(2, 4, 9001)]),
    );

    // The value's last change is in quarantine, and the stream's row has an older one.
    database.run("update things set level = -1, note = repeat('y', 9002)");
    project.await_rows("select count(*) from quarantine.things", json!([[1]]));
    database.run("update things set level = 5");
    project.await_rows("select level, length(note), length(doc) > 9000 from things", json!([[5, 9002, true]]));
}

#[test]
fn added_columns_reach_old_rows_too_where_they_have_a_default() {
    let database = Database::new(&format!("{THINGS} insert into things values (1, 1), (2, 2);"));
    let project = database.mirrored("things", &things(&[]));
    database.run("alter table things add dock text; update things set dock = 'north' where id = 1");
    let rows = "select _extra from things order by id";
    project.await_rows(rows, json!([[r#"{"dock":"north"}"#], [null]]));
    database.run("alter table things add kg int not null default 7");
    project.await_rows(rows, json!([[r#"{"dock":"north","kg":7}"#], [r#"{"kg":7}"#]]));
    database.run("drop table things; create table things (id int primary key); insert into things values (3)");
    project.await_rows("select id from things", json!([[3]]));
}

#[test]
fn rows_that_change_with_no_word_in_the_log_are_copied_again() {
    let database = Database::new(
        "create type mood as enum ('sad'); create table things (id int primary key, level int, note text, mood mood, o jsonb);
         alter table things alter o set storage external;
         insert into things values (1, 1, 'A', 'sad', json_build_object('a', repeat('a', 9000), 'other', 1));",
    );
    let object = "{name: o, logicalType: object, properties: [{name: a, logicalType: string}]}";
    let project = database.mirrored("things", &things(&["{name: mood, logicalType: string}", object]));
    for (change, expected) in [
        ("update things set level = 2", json!([[2, "A", "sad", true]])),
        ("alter table things alter note type text using lower(note)", json!([[2, "a", "sad", true]])),
        ("alter type mood rename value 'sad' to 'calm'", json!([[2, "a", "calm", true]])),
        ("alter table things drop note", json!([[2, null, "calm", true]])),
    ] {
        database.run(change);
        project.await_rows("select level, note, mood, _extra like '%other%' from things", expected);
    }
    assert!(project.read("server.log").contains("the table is copied again"));
}

#[test]
fn an_idle_table_holds_no_wal_back() {
    let database = Database::new(&format!("{THINGS} create table busy (n int);"));
    let _project = database.mirrored("things", &things(&[]));
    let end = database.run("insert into busy select generate_series(1, 50000); select pg_current_wal_lsn()");
    eventually("the slot", || (database.slots(&format!("confirmed_flush_lsn >= '{end}'")) == "t").then_some(()));
}

#[test]
fn a_publication_can_narrow_a_partitioned_table_for_a_role_that_only_reads() {
    let role = format!("r{}", uuid::Uuid::new_v4().simple());
    let database = Database::new(&format!(
        "create table things (id int primary key, level int, private text) partition by range (id);
         create table low partition of things for values from (0) to (10); create table high partition of things default;
         insert into things values (1, 1, 'x'), (2, 2, 'x'), (100, 3, 'x');
         create publication \"Odd's\" for table things (id, level) where (id < 50) with (publish_via_partition_root = true);
         create role {role} login replication password 'weir-test-password'; grant select (id, level) on things to {role};"
    ));
    let mut project = Project::new();
    project.write("c0.odcs.yaml", things(&[]));
    let settings = database.settings("things").replace("user: weir", &format!("user: {role}"));
    project.reading_from("db", "postgres", "things", &format!("{settings}, publication: \"Odd's\""), "");
    project.write("c1.odcs.yaml", things(&[]).replace("things", "others"));
    project.reading_from("own", "postgres", "others", &settings, "");
    database.start(&mut project);
    project.await_error("own", "permission denied");
    project.counts_after("things", 2);
    database.run("insert into things values (200, 4, 'x'); update things set id = 20 where id = 2");
    project.await_rows("select id, level, _extra from things order by 1", json!([[1, 1, null], [20, 2, null]]));
    assert_eq!(database.slots("count(*)"), "1");
    database.run("drop table low; insert into things values (3, 3); truncate high");
    project.await_rows("select count(*) from things", json!([[0]]));
    project.reading_from("own", "postgres", "things", &settings, "");
    project.run(&["apply", "."]).expect(1).says("writes to `things` too");
}

#[test]
fn what_cannot_be_mirrored_is_refused_and_like_a_preview_makes_nothing() {
    let database = Database::new(&format!(
        "{THINGS} insert into things values (1, 1, 'seen'); create table loose (id int); create table computed (id int primary key, level int generated always as (id) stored); create table nameless (id int unique);"
    ));
    let mut project = Project::new();
    project.write("c0.odcs.yaml", things(&[]));
    project.write("c1.odcs.yaml", readings("1.0.0", 100));
    database.start(&mut project);
    let preview = |stream: &str, settings: String| {
        project.reading_from("db", "postgres", stream, &settings, "");
        project.run(&["connectors", "test", "connectors/db.yaml", "--count", "1"])
    };
    preview("things", database.settings("things")).expect(0).says("seen");
    let refused = [
        ("things", database.settings("loose"), "not a unique key"),
        ("things", database.settings("nameless"), "REPLICA IDENTITY"),
        ("things", database.settings("computed"), "`level` is a generated column"),
        ("things", database.settings("absent"), "no table `absent`"),
        ("readings", database.settings("things"), "mode: upsert"),
        ("things", database.settings("things") + ", publication: absent", "create publication"),
        ("things", database.settings("things").replace("secret: DB", "secret: CA"), "authentication failed"),
        ("things", database.settings("things").replace("tls: none", "tls: verify"), "certificate"),
    ];
    for (stream, settings, reason) in refused {
        preview(stream, settings).expect(2).says(reason);
    }
    assert_eq!(
        (database.slots("count(*)"), database.run("select count(*) from pg_publication")),
        ("0".into(), "0".into())
    );
    assert_eq!(project.count("things"), 0);
}

#[test]
fn rows_get_the_verdicts_that_a_push_gives() {
    let database =
        Database::new("create table readings (device text, at timestamptz, value text, primary key (device, at))");
    let (contract, records) =
        (readings("1.0.0", 100).replace("partitions: 4", "partitions: 4, mode: upsert"), dirty_readings());
    let project = database.mirrored("readings", &contract);
    let upsert = |record: &Value| {
        format!(
            "insert into readings select * from json_populate_record(null::readings, $${record}$$) on conflict (device, at) do update set value = excluded.value;"
        )
    };
    database.run(&records.iter().map(upsert).collect::<String>());
    assert_verdicts_as_pushed(&project, &contract, &records);
}
