//! A test's input that is a table, as the producer's own migrations leave it.

use std::path::{Path, PathBuf};

use weir_contract::yaml::Node;
use weir_core::{Context, Error, Result, text};

const FIELDS: [&str; 3] = ["table", "migrations", "seeds"];

/// Whether the input is written `{table: NAME, migrations: FOLDER}`.
pub fn is_table(node: &Node) -> bool {
    node.get("table").is_some() && node.get("migrations").is_some()
}

/// The table's rows in a file, from a scratch database on the server.
pub fn rows(node: &Node, folder: &Path, server: Option<&str>) -> Result<weir_connect::LocalCopy> {
    if let Some(unknown) = node.entries().iter().filter_map(|(key, _)| key.text()).find(|key| !FIELDS.contains(key)) {
        return Err(Error::invalid(format!("a table has no `{unknown}`")).hint(text::suggest(unknown, FIELDS)));
    }
    let server = server.ok_or_else(|| {
        Error::invalid("it needs a PostgreSQL server for its scratch database")
            .hint("give one with --postgres postgres://user@host/postgres, and set PGPASSWORD")
    })?;
    let in_folder = |field| node.get_text(field).map_or(Ok(Vec::new()), |name| scripts(&folder.join(name)));
    let (mut seeds, mut ordered) = (in_folder("seeds")?, Vec::new());
    // Rows go in as the table was then, and later migrations carry them along as they would real ones.
    for migration in in_folder("migrations")? {
        let own: Vec<_> = seeds.extract_if(.., |seed| seed.file_name() == migration.file_name()).collect();
        ordered.extend([migration].into_iter().chain(own));
    }
    if let Some(stray) = seeds.first() {
        return Err(Error::invalid(format!("no migration has the name of {}", stray.display()))
            .hint("a seed runs right after the migration of the same name"));
    }
    weir_connect::table_after(server, &ordered, node.get_text("table").unwrap_or_default())
}

/// In the order of the numbers in their names, so that `V10` follows `V9`. Those that undo another are left out.
fn scripts(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let names = entries.or_invalid(format_args!("cannot read {}", folder.display()))?;
    let mut names: Vec<_> = names.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| name.ends_with(".sql") && !name.ends_with(".down.sql"));
    names.sort_by_cached_key(|name| {
        let version = name.trim_start_matches('V').split(|c: char| !c.is_ascii_digit()).map_while(|it| it.parse().ok());
        let version: Vec<u128> = version.collect();
        (version.is_empty(), version, name.clone())
    });
    Ok(names.iter().map(|name| folder.join(name)).collect())
}
