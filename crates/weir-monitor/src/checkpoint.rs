//! What a monitor has learnt, in a file. If that is lost, the stream's records teach it all again.

use std::io::{BufReader, BufWriter};
use std::path::Path;

use serde::{Deserialize, Serialize};
use weir_sensor::Memory;
use weir_sink::records::cursor_text;
use weir_stream::{Cursor, Snapshot};

use crate::arrivals::Arrivals;
use crate::queries::window_length;
use crate::windows::Windows;

/// A file of another layout is passed over.
const LAYOUT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Progress {
    /// All that the rest depends on.
    identity: String,
    #[serde(with = "cursor_text")]
    pub records: Cursor,
    #[serde(with = "cursor_text")]
    pub refusals: Cursor,
    pub windows: Windows,
    pub arrivals: Arrivals,
    /// When scheduled rules were last looked at.
    pub scheduled_at: Option<i64>,
}

fn identity(snapshot: &Snapshot) -> String {
    let object = &snapshot.definition.gate.object;
    let columns =
        object.series_columns().into_iter().chain(object.time_column()).map(|column| &object.properties[column]);
    let columns: Vec<_> = columns.map(|property| (&property.name, property.data_type.to_string())).collect();
    format!("{LAYOUT} {} {columns:?}", snapshot.definition.id)
}

impl Progress {
    /// From the file if that fits the stream, and else from the stream's start.
    pub fn load(path: &Path, snapshot: &Snapshot) -> (Self, Memory) {
        let (identity, length) = (identity(snapshot), window_length(&snapshot.definition.gate.object));
        let stored = std::fs::File::open(path)
            .ok()
            .and_then(|file| rmp_serde::from_read::<_, (Self, Memory)>(BufReader::new(file)).ok());
        let fits = |(it, _): &(Self, Memory)| {
            it.identity == identity
                && it.records.clone().within(&snapshot.end()).is_ok()
                && it.refusals.clone().within(&snapshot.quarantine_end()).is_ok()
        };
        let Some((mut progress, memory)) = stored.filter(fits) else {
            let (records, refusals) = (snapshot.end().start(), snapshot.quarantine_end().start());
            let (windows, arrivals) = (Windows::new(length), Arrivals::default());
            return (Self { identity, records, refusals, windows, arrivals, scheduled_at: None }, Memory::default());
        };
        if progress.windows.length != length {
            let watermark = std::mem::replace(&mut progress.windows, Windows::new(length)).watermark;
            progress.windows.add(watermark.into_iter(), i64::MAX / 2);
        }
        (progress, memory)
    }

    pub fn save(&self, memory: &Memory, path: &Path) -> std::io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)?;
        let unfinished = path.with_extension("new");
        let write = || {
            let mut file = BufWriter::with_capacity(1 << 18, std::fs::File::create(&unfinished)?);
            rmp_serde::encode::write(&mut file, &(self, memory)).map_err(std::io::Error::other)?;
            file.into_inner()?.sync_data()?;
            std::fs::rename(&unfinished, path)
        };
        write().inspect_err(|_| _ = std::fs::remove_file(&unfinished))
    }
}
