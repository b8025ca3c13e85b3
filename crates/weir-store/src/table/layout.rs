//! A table's columns and keys, and how they map to what Delta Lake allows.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use serde::{Deserialize, Serialize};
use weir_core::ColumnId;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// Rises whenever stored rows have to be rewritten.
    pub generation: u32,
    /// The contract's columns in its order, then those that it no longer has.
    pub columns: Vec<Column>,
    pub key: Vec<ColumnId>,
    pub is_upsert: bool,
    /// The column whose range each file records.
    pub time: Option<ColumnId>,
    pub series: Vec<ColumnId>,
    pub partitions: u16,
    pub partition_by: Vec<ColumnId>,
    /// Names the function that spreads rows over partitions.
    pub partition_hash: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub id: ColumnId,
    pub name: String,
    /// The property's `id` in the contract, which outlives a rename.
    pub property_id: Option<String>,
    /// The name in files.
    pub stored_name: String,
    pub data_type: DataType,
    /// The contract has dropped it. Its values stay readable.
    pub is_retired: bool,
}

impl Layout {
    pub fn column(&self, id: ColumnId) -> Option<&Column> {
        self.columns.iter().find(|column| column.id == id)
    }

    /// Spark takes none of ` ,;{}()=` in a name, and Delta no two names that differ only in case.
    pub fn stored_name(name: &str, id: ColumnId, is_taken: impl Fn(&str) -> bool) -> String {
        let mut stored = name.replace(|c: char| c.is_whitespace() || c.is_control() || ",;{}()=".contains(c), "_");
        while is_taken(&stored.to_lowercase()) {
            stored = format!("{stored}_{id}");
        }
        stored
    }
}

/// Delta Lake has no time of day, so that is stored as text.
pub fn stored_type(data_type: &DataType) -> DataType {
    let stored = |field: &FieldRef| Arc::new(field.as_ref().clone().with_data_type(stored_type(field.data_type())));
    match data_type {
        DataType::Time64(_) => DataType::Utf8View,
        DataType::List(item) => DataType::List(stored(item)),
        DataType::Map(entry, is_sorted) => DataType::Map(stored(entry), *is_sorted),
        DataType::Struct(members) => DataType::Struct(members.iter().map(stored).collect()),
        other => other.clone(),
    }
}
