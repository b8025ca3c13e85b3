//! Turns a row with a column per sensor into a row per reading. Rows that already are readings pass through.

use weir_contract::Object;

use crate::cells::{Cells, Kind, Undeclared};
use crate::names::loosely;

#[derive(Debug)]
pub(super) struct Unpivoter {
    name_slot: usize,
    value_slot: usize,
    /// Loosely spelt. If empty, every undeclared column is turned.
    columns: Vec<String>,
}

impl Unpivoter {
    pub fn new(object: &Object) -> Option<Self> {
        let unpivot = object.settings.read.unpivot.as_ref()?;
        Some(Self {
            name_slot: object.index_of(&unpivot.name)?,
            value_slot: object.index_of(&unpivot.value)?,
            columns: unpivot.columns.iter().map(|column| loosely(column)).collect(),
        })
    }

    /// Rewrites the table, and says which record and column each new row came from. An empty cell is no reading.
    pub fn apply(&self, table: &mut Cells, only_columns: &[Option<String>]) -> Vec<(u32, Option<u32>)> {
        let slots = table.place_of.len();
        let names: Vec<_> = table.columns.iter().cloned().collect();
        let is_turned: Vec<_> =
            names.iter().map(|it| self.columns.is_empty() || self.columns.contains(&loosely(it))).collect();
        let name_cells: Vec<_> =
            names.iter().map(|name| table.spill(Kind::Text, |spill| spill.push_str(name))).collect();

        let (mut cells, mut origins, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        let (mut undeclared, mut broken) = (table.undeclared.as_slice(), table.broken.clone().into_iter().peekable());
        let mut still_broken = Vec::new();
        for row in 0..table.rows() {
            let own =
                undeclared.split_off(..undeclared.partition_point(|it| it.row as usize == row)).unwrap_or_default();
            let is_wide = table.at(row, self.name_slot).kind == Kind::Null;
            let only = only_columns.get(row).and_then(Option::as_ref);
            let (mut readings, others): (Vec<&Undeclared>, Vec<_>) =
                own.iter().partition(|it| is_wide && is_turned[it.column as usize]);
            let passes_through = readings.is_empty();
            readings
                .retain(|it| it.cell.kind != Kind::Null && only.is_none_or(|only| *only == names[it.column as usize]));
            if let Some((_, kind, reason)) = broken.next_if(|(at, ..)| *at as usize == row) {
                still_broken.push((origins.len() as u32, kind, reason));
                readings.clear();
            } else if readings.is_empty() && !passes_through && only_columns.is_empty() {
                continue;
            }
            let whole_row = readings.is_empty().then_some(None);
            for reading in readings.into_iter().map(Some).chain(whole_row) {
                let first = cells.len();
                cells.extend((0..slots).map(|slot| table.at(row, slot)));
                if let Some(reading) = reading {
                    cells[first + self.name_slot] = name_cells[reading.column as usize];
                    cells[first + self.value_slot] = reading.cell;
                }
                kept.extend(others.iter().map(|other| Undeclared { row: origins.len() as u32, ..**other }));
                origins.push((row as u32, reading.map(|reading| reading.column)));
            }
        }

        let is_made = |slot| slot == self.name_slot || slot == self.value_slot;
        table.place_of =
            (0..slots).map(|slot| (is_made(slot) || table.place_of[slot].is_some()).then_some(slot)).collect();
        table.records = origins.iter().map(|(row, _)| table.records[*row as usize].clone()).collect();
        (table.cells, table.width, table.undeclared, table.broken) = (cells, slots, kept, still_broken);

        origins
    }
}
