//! The time functions and as-of joins, with the tables and examples of `docs/sql.md`.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::datasource::MemTable;
use futures::TryStreamExt;
use weir_core::{ErrorKind, Result};
use weir_sql::time::time_type;
use weir_sql::{SqlEngine, TableName, TableProvider, Tables, sql_error};

const MANUAL: &str = include_str!("../../../docs/sql.md");

/// The cells of the first table in some Markdown, header first.
fn first_table(text: &str) -> Vec<Vec<&str>> {
    let lines = text.lines().skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
    let rows = lines.filter(|line| !line.starts_with("|-"));
    rows.map(|line| line[1..line.len() - 1].split('|').map(str::trim).collect()).collect()
}

struct Manual;

#[async_trait::async_trait]
impl Tables for Manual {
    fn names(&self) -> Vec<TableName> {
        ["readings", "setpoints", "shifts"].map(|name| TableName { schema: None, name: name.into() }).into()
    }

    /// Has a partition for each row, last row first.
    async fn open(&self, name: &TableName) -> Result<Arc<dyn TableProvider>> {
        let table = first_table(MANUAL.split_once(&format!("stream `{name}`:")).unwrap().1);
        let columns = table[0].iter().enumerate().map(|(index, name)| {
            let (data_type, seconds) = match table[1][index] {
                cell if name.ends_with("_at") => (time_type(), if cell.contains('T') { "" } else { ":00" }),
                cell if cell.parse::<f64>().is_ok() => (DataType::Float64, ""),
                _ => (DataType::Utf8, ""),
            };
            let cells = StringArray::from_iter_values(table[1..].iter().map(|row| format!("{}{seconds}", row[index])));
            (name, cast(&cells, &data_type).unwrap())
        });
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let partitions = (0..batch.num_rows()).rev().map(|row| vec![batch.slice(row, 1)]).collect();
        Ok(Arc::new(MemTable::try_new(batch.schema(), partitions).unwrap()))
    }
}

async fn run_within(memory_bytes: usize, sql: &str) -> Result<Vec<Vec<String>>> {
    let rows = SqlEngine::new(memory_bytes)?.query(sql, &Manual).await?;
    let mut table = vec![rows.schema().fields().iter().map(|field| field.name().clone()).collect()];
    let options = FormatOptions::new().with_timestamp_tz_format(Some("%Y-%m-%d %H:%M"));
    for batch in rows.try_collect::<Vec<_>>().await.map_err(sql_error)? {
        let cell = |column: &ArrayRef, row| {
            assert!(!column.data_type().is_temporal() || *column.data_type() == time_type(), "{column:?} in {sql}");
            ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string()
        };
        table.extend((0..batch.num_rows()).map(|row| batch.columns().iter().map(|it| cell(it, row)).collect()));
    }
    Ok(table)
}

/// The rows in one line, without the date of the manual's readings; or the error.
async fn answer(sql: &str) -> String {
    match run_within(1 << 28, sql).await {
        Ok(table) => {
            table[1..].iter().map(|row| row.join(",")).collect::<Vec<_>>().join("; ").replace("2026-01-05 ", "")
        }
        Err(error) => format!("error: {error}"),
    }
}

/// An expected `error: WORDS` is met by any error that has those words.
async fn expect(cases: &[(impl AsRef<str>, &str)]) {
    let mut wrong = Vec::new();
    for (sql, expected) in cases {
        let got = answer(sql.as_ref()).await;
        let has_words = expected.strip_prefix("error: ").is_some_and(|words| got.contains(words));
        if got != *expected && !has_words {
            wrong.push(format!("{}\n  expected {expected}\n  got {got}", sql.as_ref()));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn the_manuals_examples_give_what_it_shows() {
    let examples: Vec<_> = MANUAL.split("```sql").skip(1).map(|rest| rest.split_once("```").unwrap()).collect();
    assert!(examples.len() >= 8);
    for (sql, after) in examples {
        let table = run_within(1 << 28, sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
        assert_eq!(table, first_table(after), "{sql}");
    }
}

#[tokio::test]
async fn hop_puts_a_row_in_each_of_its_windows() {
    let hop = "HOP(interval '20 minutes', interval '10 minutes', observed_at)";
    let starts = |arguments: &str| format!("select hop({arguments}) from readings where value = 5 order by 1");
    expect(&[
        (format!("select {hop} as w, count(*) from readings group by w order by w"), "07:50,3; 08:00,4; 08:10,1"),
        (
            format!(
                "select {hop} + interval '20 minutes', count(*), lag(count(*)) over (order by {hop}) from readings
                 group by {hop} having count(*) > 1 order by {hop}"
            ),
            "08:10,3,; 08:20,4,3",
        ),
        (format!("select count(*) from (select {hop} as w from readings) where w < '2026-01-05 08:10:00'"), "7"),
        (format!("select count(*) from (select {hop}, count(*) over (partition by {hop}) from readings)"), "8"),
        (
            format!(
                "select count(*) from (select device_id, {hop}, count(*) from
                 (select device_id, max(observed_at) as observed_at from readings group by 1) group by 1, 2)"
            ),
            "4",
        ),
        (starts("interval '5 minutes', interval '2 minutes', observed_at"), "08:04; 08:06"),
        (starts("interval '2 hours', interval '1 hour', '1969-12-31 23:00:00'"), "1969-12-31 22:00; 1969-12-31 23:00"),
        (starts("'2 hours', '1 hour', null"), ""),
        (starts("interval '1 day', interval '1 second', observed_at"), "error: at most 1440 times"),
        (starts("interval '1 minute', interval '1 hour', observed_at"), "error: `slide` is longer"),
        (starts("interval '1 month', interval '1 day', observed_at"), "error: `size` cannot be in months"),
        (starts("interval '1 hour', interval '0 hours', observed_at"), "error: `slide` must be above zero"),
        (starts("interval '1 hour', interval '1 hour', value"), "error: `time` must be a timestamp"),
        (starts("observed_at"), "error: write hop(size, slide, time)"),
        (format!("select 1 from readings where {hop} > observed_at"), "error: belongs in a query's select list"),
    ])
    .await;
}

#[tokio::test]
async fn a_session_ends_at_a_pause_of_more_than_the_gap() {
    let starts = |window: &str| {
        format!("select session_start(observed_at, interval '3 minutes') over ({window}) from readings order by 1")
    };
    expect(&[
        (starts("order by observed_at"), "08:01; 08:01; 08:01; 08:16"),
        (starts("order by observed_at desc"), "error: ordered by its time, ascending"),
        (starts("order by value"), "error: ordered by its time, ascending"),
        (starts(""), "error: ordered by its time, ascending"),
    ])
    .await;
}

#[tokio::test]
async fn local_periods_follow_the_clock_changes() {
    let bin = |unit: &str, time: &str, rest: &str| format!("select local_bin('{unit}', '{time}:00Z', {rest})");
    expect(&[
        (bin("day", "2026-03-29T21:59", "'Europe/Berlin'"), "2026-03-28 23:00"),
        (bin("day", "2026-03-29T22:00", "'Europe/Berlin'"), "2026-03-29 22:00"),
        (bin("day", "2026-03-29T00:59", "'Europe/Berlin', '02:30'"), "2026-03-28 01:30"),
        (bin("day", "2026-03-29T01:00", "'Europe/Berlin', '02:30'"), "2026-03-29 01:00"),
        (bin("day", "2026-10-25T00:29", "'Europe/Berlin', '02:30'"), "2026-10-24 00:30"),
        (bin("day", "2026-10-25T01:10", "'Europe/Berlin', '02:30'"), "2026-10-25 00:30"),
        // The clock went back from 00:01 to 23:01, and Samoa had no 30 December.
        (bin("day", "2006-10-29T03:00", "'America/St_Johns'"), "2006-10-29 02:30"),
        (bin("day", "2011-12-30T12:00", "'Pacific/Apia', '06:00'"), "2011-12-30 10:00"),
        (bin("week", "2026-03-30T03:59", "'Europe/Berlin', '06:00'"), "2026-03-23 05:00"),
        (bin("month", "2026-02-28T18:30", "'+05:30'"), "2026-02-28 18:30"),
        (bin("month", "2026-03-01T00:00", "'UTC', '06:00'"), "2026-02-01 06:00"),
        (bin("year", "2026-03-01T00:00", "'UTC'"), "error: `unit` must be"),
        (bin("day", "2026-03-01T00:00", "'Europe/Berln'"), "error: such as 'Europe/Berlin'"),
        (bin("day", "2026-03-01T00:00", "'UTC', '25:00'"), "error: `starts_at` must be"),
        (
            "select local_bin('day', '2026-01-05T12:00:00Z', z) from (values ('UTC'), (null), ('-02:00')) t(z)".into(),
            "00:00; ; 02:00",
        ),
        (
            "select date_trunc('hour', observed_at), date_bin(interval '1 hour', observed_at) from readings limit 1"
                .into(),
            "08:00,08:00",
        ),
        (
            "select date_bin('1 month', observed_at), date_bin('1 hour', observed_at, '2020-01-01T00:30:00Z'),
             date_bin('1 hour', observed_at + interval '1000 years') from readings limit 1"
                .into(),
            "2026-01-01 00:00,07:30,3026-01-05 08:00",
        ),
    ])
    .await;
}

#[tokio::test]
async fn an_asof_join_equals_the_nearest_row_of_a_plain_join() {
    let sides =
        "with a as (select value as id, cast(nullif(value % 7, 6) as int) as k, nullif(value * 37 % 101, 3) as t
                            from range(300)),
                      b as (select value as id, nullif(value % 6, 0) as k, nullif(value * 11 % 20 * 5, 15) as t
                            from range(150))";
    for (operator, nearest) in [(">=", "desc"), (">", "desc"), ("<=", "asc"), ("<", "asc")] {
        for on in ["b.k = a.k", "true"] {
            let condition = format!("a.t {operator} b.t");
            let asof = format!("{sides} select a.id, b.id from a asof join b match_condition ({condition}) on {on}");
            let plain = format!(
                "{sides} select a.id, b.id from a left join b on {on} and {condition}
                 qualify row_number() over (partition by a.id order by b.t {nearest}, b.id desc) = 1"
            );
            let expected = answer(&format!("{plain} order by 1")).await;
            assert_eq!(expected.split(';').count(), 300, "{expected}");
            assert_eq!(answer(&format!("{asof} order by 1")).await, expected, "{asof}");
        }
    }
}

#[tokio::test]
async fn an_asof_join_is_planned_among_other_clauses() {
    let join = |select: &str, rest: &str| {
        format!("select {select} from readings asof join setpoints s match_condition (SET_AT <= observed_at) {rest}")
    };
    expect(&[
        (join("value, target", "where target < 15 and value > 1"), "10.0,12.0"),
        (join("count(*)", ""), "4"),
        (join("count(h.shift)", "asof join shifts h match_condition (set_at < h.starts_at)"), "4"),
        (
            "select count(target), count(*) from readings asof join (select * from setpoints where false)
             match_condition (observed_at >= set_at)"
                .into(),
            "0,4",
        ),
        (
            "select s.nested['x'] from readings r asof join (select set_at, {x: target} as nested from setpoints) s
             match_condition (observed_at >= set_at) where s.nested['x'] < 15"
                .into(),
            "12.0",
        ),
        (join("1", "on value > target"), "error: takes only equal keys"),
        (join("1", "using (device_id)"), "error: takes its keys from `on`"),
        (join("1", "").replace("<=", "="), "error: must compare a time of each side"),
    ])
    .await;
    let plan = answer(&join("target", "where value > 5").replacen("select", "explain select", 1)).await;
    let below = plan.split_once("AsOfJoin: readings.observed_at >= s.set_at").expect(&plan).1;
    assert!(below.contains("Filter: readings.value") && below.contains("projection=[set_at, target]"), "{plan}");
}

#[tokio::test]
async fn an_asof_join_holds_only_its_right_side_in_memory() {
    let join = |left: u32, right: u32| {
        format!("select count(*) from range({left}) a asof join range({right}) b match_condition (a.value > b.value)")
    };
    assert_eq!(run_within(2 << 20, &join(500_000, 10)).await.unwrap()[1], ["500000"]);
    assert_eq!(run_within(2 << 20, &join(10, 500_000)).await.unwrap_err().kind, ErrorKind::TooLarge);
}

#[tokio::test]
async fn gaps_are_filled_between_neighbours_up_to_a_limit() {
    let fill = |rest: &str| {
        format!(
            "select observed_at, VALUE from Gap_Fill(READINGS, time => Observed_At, every => interval '4 minutes'{rest})
             where Is_Filled order by 1"
        )
    };
    let count = |rows: &str| {
        format!(
            "select count(*) from gap_fill((select 1 as a, 2 as b, cast(t as timestamp) as t from (values {rows}) v(t)),
             time => t, every => interval '1 hour', by => (a, b)) f where f.a = 1"
        )
    };
    expect(&[
        (fill(""), "08:08,; 08:12,"),
        (fill(", fill => 'previous'"), "08:08,5.0; 08:12,5.0"),
        (fill(", fill => 'linear', by => device_id"), "08:08,32.0; 08:12,24.0"),
        (fill(", max_gap => interval '9 minutes'"), "08:08,; 08:12,"),
        (fill(", max_gap => interval '8 minutes'"), ""),
        (count("('2026-01-01'), ('2026-01-02'), ('2027-01-01'), (null)"), "27"),
        (fill(", max_gap => interval '1000 days'"), "error: at most 100,000 times"),
        (fill(", fil => 'null'"), "error: did you mean `fill`?"),
        (fill(", fill => 'next'"), "error: `fill` must be"),
        (fill(", by => value + 1"), "error: name columns of its input"),
        (fill("").replace("Observed_At", "value"), "error: `time` must be a timestamp"),
        (fill("").replace("READINGS", "reading"), "error: there is no table `reading`"),
        ("select * from gap_fill(readings)".into(), "error: needs `time` and `every`"),
    ])
    .await;
}

#[tokio::test]
async fn a_time_weighted_average_counts_each_value_for_as_long_as_it_held() {
    let mean = |rest: &str| format!("select time_weighted_avg(value, observed_at{rest}) from readings where value > 5");
    expect(&[
        (mean(""), "27.4"),
        (mean(", 'previous'"), "34.0"),
        (mean(", timestamp '2026-01-05 08:21:00'"), "24.55"),
        (mean(", 'previous', '2026-01-05 08:10:00'"), "30.0"),
        (mean("") + " and value > 99", ""),
        (mean("").replace("observed_at", "date_trunc('day', observed_at)"), "22.0"),
        (mean(", 'cubic'"), "error: the method must be"),
    ])
    .await;
}

#[tokio::test]
async fn a_deadband_compares_with_the_last_value_that_passed() {
    let passed = |call: &str| {
        format!(
            "select t from (values (1, '0'), (2, '0.6'), (3, '1'), (4, '1.2'), (5, null), (6, 'NaN'), (7, 'NaN'),
             (8, '1.2')) v(t, x) qualify deadband(cast(x as double), {call} order by t"
        )
    };
    expect(&[
        (passed("1) over (order by t)"), "1; 4; 6; 8"),
        (passed("1) over ()"), "error: needs its rows in order"),
        (passed("-1) over (order by t)"), "error: cannot be negative"),
    ])
    .await;
}
