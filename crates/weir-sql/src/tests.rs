use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::util::pretty::pretty_format_batches;
use datafusion::datasource::MemTable;
use futures::TryStreamExt;
use weir_core::Result;

use super::*;

fn batch() -> RecordBatch {
    let column = |values: [i64; 3]| Arc::new(Int64Array::from(values.to_vec())) as _;
    RecordBatch::try_from_iter([("SOG", column([3, 0, 2])), ("MM", column([1, 1, 1])), ("mm", column([9, 9, 9]))])
        .unwrap()
}

struct Vessels;

#[async_trait::async_trait]
impl Tables for Vessels {
    fn names(&self) -> Vec<TableName> {
        vec![TableName { schema: None, name: "Vessels".into() }]
    }

    async fn open(&self, _: &TableName) -> Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(MemTable::try_new(batch().schema(), vec![vec![batch()]]).unwrap()))
    }
}

/// The header and first row, or the error.
async fn run(sql: &str) -> String {
    let rows = match SqlEngine::new(1 << 28).unwrap().query(sql, &Vessels).await {
        Ok(rows) => rows.try_collect::<Vec<_>>().await.unwrap(),
        Err(error) => return format!("{error} ({})", error.hint.as_deref().unwrap_or_default()),
    };
    let table = pretty_format_batches(&rows).unwrap().to_string().replace([' ', '+', '-'], "");
    table.lines().filter(|line| !line.is_empty()).take(2).collect()
}

#[tokio::test]
async fn unquoted_names_match_in_any_case() {
    for (sql, expected) in [
        ("SELECT sog, MM, mm FROM VESSELS ORDER BY Sog", "|SOG|MM|mm||0|1|9|"),
        ("select MAX(sog) as sog from vessels group by mm order by SOG", "|sog||3|"),
        ("select Sog from (select sum(sog) as sog from vessels) T where t.SOG > 1", "|sog||5|"),
        ("with Fast as (select sog as Top from vessels) select max(top) as n from fast", "|n||3|"),
        ("select count(*) as n from vessels a join vessels B using (sog) where b.sog > A.\"MM\"", "|n||2|"),
    ] {
        assert_eq!(run(sql).await, expected, "{sql}");
    }
    assert!(run("select Mm from vessels").await.contains("No field named"));
    assert!(run("select \"sog\" from vessels").await.contains("No field named"));
    assert_eq!(run("select * from vesels").await, "there is no table `vesels` (did you mean `Vessels`?)");
}

#[tokio::test]
async fn distinct_texts_are_counted_by_their_hashes() {
    let sql = "select count(distinct word), count(distinct word) filter (where word <> '') as some, count(*) as n \
               from (values (1, 'a'), (1, 'a'), (1, 'A'), (1, ''), (1, null)) t(k, word) group by k";
    assert_eq!(run(sql).await, "|count(DISTINCTt.word)|some|n||3|2|5|");
    let plan = SqlEngine::new(1 << 28).unwrap().plan(sql, &Vessels).await.unwrap().into_optimized_plan().unwrap();
    assert!(plan.to_string().contains("text_hash"), "{plan}");
}

#[test]
fn one_row_that_cannot_be_worked_out_leaves_the_others_alone() {
    let condition = Condition::new("6 / sog = 2 and now() > '2020-01-01'", &batch().schema()).unwrap();
    let answers: Vec<_> = condition.evaluate_each(&batch(), true).unwrap().iter().flatten().collect();
    assert_eq!(answers, [true, true, false]);
    assert!(condition.evaluate(&batch()).is_err());
}
