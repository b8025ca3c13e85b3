//! A database that lasts for one test, built by a producer's own migrations.

use std::path::{Path, PathBuf};

use sqlx::{AssertSqlSafe, ConnectOptions};
use url::Url;
use weir_core::{Context, Error, Result};

use crate::postgres::{Table, options, quoted_path, refusal};
use crate::{LocalCopy, block_on, promptly};

/// Makes a database on the server, runs the scripts in it, copies the table, and drops the database.
pub fn table_after(server: &str, scripts: &[PathBuf], table: &str) -> Result<LocalCopy> {
    let server = Url::parse(server).or_invalid("not a PostgreSQL address")?;
    let (name, mut scratch) = (format!("weir_test_{}", uuid::Uuid::new_v4().simple()), server.clone());
    scratch.set_path(&name);
    // It would win over the path, and the scripts would run in a database that is not theirs.
    let settings: Vec<_> = server.query_pairs().filter(|(key, _)| key != "dbname").collect();
    scratch.query_pairs_mut().clear().extend_pairs(settings);
    run(&server, format!("create database {name}"))?;
    let built = scripts.iter().try_for_each(|script| run_file(&scratch, script));
    let copy = built.and_then(|()| Table::new(&scratch, quoted_path(table))?.fetch());
    let dropped = run(&server, format!("drop database {name} with (force)"));
    copy.and_then(|copy| dropped.map(|()| copy))
}

fn run_file(database: &Url, script: &Path) -> Result<()> {
    let sql = std::fs::read_to_string(script).or_invalid("cannot read it");
    sql.and_then(|sql| run(database, sql)).map_err(|error: Error| error.within(script.display()))
}

fn run(database: &Url, sql: String) -> Result<()> {
    block_on(async {
        let mut connection = promptly(options(database)?.connect()).await?.map_err(refusal)?;
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.map(drop).map_err(refusal)
    })
}
