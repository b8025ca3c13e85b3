//! Runs of rows from all over the data, in bounded memory. The first rows alone may show one device, or each once.

use arrow::datatypes::DataType;
use indexmap::IndexMap;
use weir_contract::{Object, Property, Settings, Type};
use weir_core::Result;
use weir_format::raw::{Cell, Kind, Rows, loosely};

use crate::data::{self, Data};
use crate::layout::Layout;

const RUN_BYTES: usize = 16 << 10;
const MOST_BYTES: usize = 32 << 20;
const BYTES_PER_CELL: usize = 56;
/// Records whose keys are data would otherwise give a column for each.
const MOST_COLUMNS: usize = 10_000;

/// The different cells of a column, and how often each occurs.
#[derive(Default, Clone)]
pub(crate) struct Values(IndexMap<Cell, u64, foldhash::fast::RandomState>);

impl Values {
    /// Gives the cell's code, unless it is blank.
    pub fn add(&mut self, cell: Cell, times: u64) -> Option<u32> {
        if cell.kind == Kind::Null || cell.text.trim().is_empty() {
            return None;
        }
        let entry = self.0.entry(cell);
        let code = entry.index() as u32;
        *entry.or_insert(0) += times;
        Some(code)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Cell, u64)> + Clone {
        self.0.iter().map(|(cell, count)| (cell, *count))
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.keys().map(|cell| cell.text.trim())
    }

    pub fn text(&self, code: u32) -> &str {
        self.0.get_index(code as usize).map_or("", |(cell, _)| cell.text.trim())
    }

    pub fn distinct(&self) -> usize {
        self.0.len()
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    pub fn without(&self, markers: &[String]) -> Self {
        let kept = self.iter().filter(|(cell, _)| !markers.iter().any(|marker| marker == cell.text.trim()));
        Self(kept.map(|(cell, count)| (cell.clone(), count)).collect())
    }
}

#[derive(Default, Clone)]
pub(crate) struct Column {
    pub name: String,
    pub values: Values,
    /// Row and code of each cell that is not blank, in order.
    pub cells: Vec<(u32, u32)>,
    /// In formats that declare types.
    pub declared: Option<DataType>,
}

impl Column {
    pub fn push(&mut self, row: u32, cell: Cell) {
        self.cells.extend(self.values.add(cell, 1).map(|code| (row, code)));
    }

    pub fn codes(&self, rows: usize) -> Vec<Option<u32>> {
        let mut codes = vec![None; rows];
        self.cells.iter().for_each(|(row, code)| codes[*row as usize] = Some(*code));
        codes
    }
}

#[derive(Default)]
pub(crate) struct Sample {
    pub columns: Vec<Column>,
    pub rows: usize,
    pub is_partial: bool,
    /// Why the first record that could not be cut into cells could not.
    pub first_broken: Option<String>,
    places: foldhash::HashMap<String, usize>,
}

impl Sample {
    pub fn take(data: &[Data], layout: &Layout) -> Result<Self> {
        let properties = layout.header.iter().filter(|name| !name.is_empty()).map(|it| Property::new(it, Type::Any));
        let settings = Settings { read: layout.read.clone(), ..Settings::default() };
        let decoder = data::decoder(&Object { properties: properties.collect(), settings, ..Object::default() })?;

        // The length is not known ahead, so every other run is dropped whenever there are too many.
        let (mut runs, mut bytes, mut stride, mut seen) = (Vec::new(), 0, 1_usize, 0_usize);
        for data in data {
            data.each_chunk(&decoder, Some(RUN_BYTES), |chunk| {
                if seen.is_multiple_of(stride) {
                    bytes += size_of_run(&runs.push_mut((seen, decoder.raw_rows(chunk)?)).1);
                }
                seen += 1;
                if bytes > MOST_BYTES && runs.len() > 1 {
                    stride *= 2;
                    runs.retain(|(number, _)| number.is_multiple_of(stride));
                    bytes = runs.iter().map(|(_, run)| size_of_run(run)).sum();
                }
                Ok(())
            })?;
        }
        let mut sample = Self { is_partial: stride > 1, ..Self::default() };
        runs.into_iter().for_each(|(_, run)| sample.add(run));
        Ok(sample)
    }

    fn add(&mut self, run: Rows) {
        let places: Vec<_> = run.columns.iter().map(|name| self.place(name, &run)).collect();
        // Broken records have no cells, and would look like rows that lack their key.
        let (mut previous, first_row) = (None, self.rows);
        for (row, column, cell) in run.cells {
            self.rows += usize::from(previous.replace(row) != Some(row));
            if let Some(place) = places[column as usize] {
                self.columns[place].push(self.rows as u32 - 1, cell);
            }
        }
        self.rows = self.rows.max(first_row + run.count - run.broken.len());
        self.first_broken = self.first_broken.take().or(run.broken.into_iter().next());
    }

    /// Files may spell one name differently, but two names in one file are two columns.
    fn place(&mut self, name: &str, run: &Rows) -> Option<usize> {
        if !self.places.contains_key(name) && !name.trim().is_empty() && self.places.len() < MOST_COLUMNS {
            let loose = loosely(name);
            let is_alike = |column: &Column| loosely(&column.name) == loose && !run.columns.contains(&column.name);
            let alike = (self.rows > 0).then(|| self.columns.iter().position(is_alike)).flatten();
            let place = alike.unwrap_or_else(|| {
                let declared =
                    run.schema.as_ref().and_then(|it| Some(it.field_with_name(name).ok()?.data_type().clone()));
                self.columns.push(Column { name: name.to_owned(), declared, ..Column::default() });
                self.columns.len() - 1
            });
            self.places.insert(name.to_owned(), place);
        }
        self.places.get(name).copied()
    }
}

fn size_of_run(run: &Rows) -> usize {
    let texts = run.cells.iter().map(|(.., cell)| &cell.text).chain(&run.broken).chain(&run.columns);
    texts.map(|text| BYTES_PER_CELL + text.len()).sum()
}
