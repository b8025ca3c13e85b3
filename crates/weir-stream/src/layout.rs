//! Works out a table's layout from its contract, keeping each column's identity across changes.

use std::collections::{BTreeSet, HashSet};

use weir_contract::{Mode, Property, RESERVED_NAMES, Type};
use weir_core::{ColumnId, Error, ErrorKind, Result};
use weir_format::arrow_type;
use weir_quality::Gate;
use weir_store::table::{Column, Layout};

/// What `weir_quality::partitions` computes.
const PARTITION_HASH: &str = "xxh3-128-sum";

/// `undeclared` names the values that stored rows have in `_extra`.
pub(crate) fn derive(gate: &Gate, previous: Option<&Layout>, undeclared: &BTreeSet<String>) -> Result<Layout> {
    let (object, settings) = (&gate.object, &gate.object.settings);
    let partitions = settings.partitions.or(previous.map(|layout| layout.partitions)).unwrap_or(1);
    if let Some(fixed) = previous.map(|layout| layout.partitions).filter(|fixed| *fixed != partitions) {
        let message = format!("`{}` was made with `partitions: {fixed}`, which cannot change", object.name);
        return Err(
            Error::new(ErrorKind::Contract, message).hint("make a new stream, and push the old one's rows to it")
        );
    }
    let columns = columns(&object.properties, previous.map_or(&[], |layout| &layout.columns));
    let ids = |indexes: &[usize]| indexes.iter().map(|index| columns[*index].id).collect::<Vec<_>>();
    let indexes = |names: &[String]| names.iter().filter_map(|name| object.index_of(name)).collect::<Vec<_>>();

    let event_time =
        indexes(settings.time.as_slice()).pop().filter(|it| object.properties[*it].data_type == Type::Timestamp);
    let time = gate.keyer.uniques.first().and_then(|unique| unique.time).or(event_time);
    let series: Vec<_> =
        indexes(&settings.series).into_iter().filter(|it| object.key.is_empty() || object.key.contains(it)).collect();
    let choices = [indexes(&settings.partition_by), series, object.key.clone(), (0..object.properties.len()).collect()];
    let mut layout = Layout {
        generation: previous.map_or(1, |layout| layout.generation),
        key: ids(&object.key),
        is_upsert: settings.mode == Mode::Upsert,
        time: ids(time.as_slice()).pop(),
        series: ids(&indexes(&settings.series)),
        partitions,
        partition_by: ids(&choices.into_iter().find(|choice| !choice.is_empty()).unwrap_or_default()),
        partition_hash: PARTITION_HASH.to_owned(),
        columns,
    };
    if let Some(previous) = previous {
        let is_recast =
            |(column, property): (&Column, &Property)| must_be_read_again(column, property, previous, undeclared);
        let is_renamed = |it: &Column| {
            previous.column(it.id).is_some_and(|old| old.name != it.name || old.stored_name != it.stored_name)
        };
        if (&layout.key, layout.is_upsert, layout.time) != (&previous.key, previous.is_upsert, previous.time)
            || layout.columns.iter().zip(&object.properties).any(is_recast)
            || layout.columns.iter().any(is_renamed)
        {
            layout.generation += 1;
        } else {
            layout.partition_by.clone_from(&previous.partition_by);
        }
    }
    Ok(layout)
}

/// Whether stored values have another type now, or lie in `_extra` and have become declared.
pub(crate) fn must_be_read_again(
    column: &Column,
    property: &Property,
    previous: &Layout,
    undeclared: &BTreeSet<String>,
) -> bool {
    match previous.column(column.id) {
        Some(old) if old.data_type != column.data_type => true,
        Some(old) if !old.is_retired => false,
        _ => undeclared.iter().any(|name| weir_format::answers_to(property, name)),
    }
}

fn columns(properties: &[Property], previous: &[Column]) -> Vec<Column> {
    let ways_to_match: [fn(&Property, &Column) -> bool; 5] = [
        |property, old| property.id.is_some() && property.id == old.property_id,
        // Columns in use come first: a property may be renamed to what a dropped one was called.
        |property, old| !old.is_retired && property.name == old.name,
        |property, old| !old.is_retired && property.formerly.as_ref() == Some(&old.name),
        |property, old| property.name == old.name,
        |property, old| property.formerly.as_ref() == Some(&old.name),
    ];
    let (mut unmatched, mut matches) = (previous.to_vec(), vec![None; properties.len()]);
    for is_same in ways_to_match {
        for (property, matched) in properties.iter().zip(&mut matches).filter(|(_, matched)| matched.is_none()) {
            *matched = unmatched.iter().position(|old| is_same(property, old)).map(|index| unmatched.remove(index));
        }
    }

    let mut last_id = previous.iter().map(|column| column.id.0).max().unwrap_or(0);
    let declared = properties.iter().zip(matches).map(|(property, old): (_, Option<Column>)| {
        last_id += u32::from(old.is_none());
        Column {
            id: old.as_ref().map_or(ColumnId(last_id), |old| old.id),
            name: property.name.clone(),
            property_id: property.id.clone(),
            stored_name: old.filter(|old| old.name == property.name).map(|old| old.stored_name).unwrap_or_default(),
            data_type: arrow_type(&property.data_type),
            is_retired: false,
        }
    });
    let retired = unmatched.into_iter().map(|old| match properties.iter().any(|property| property.name == old.name) {
        true => {
            Column { name: format!("{}_{}", old.name, old.id), stored_name: String::new(), is_retired: true, ..old }
        }
        false => Column { is_retired: true, ..old },
    });
    let mut columns: Vec<_> = declared.chain(retired).collect();

    let in_use = columns.iter().map(|column| column.stored_name.to_lowercase());
    let mut taken: HashSet<_> = in_use.chain(RESERVED_NAMES.map(str::to_owned)).collect();
    for column in columns.iter_mut().filter(|column| column.stored_name.is_empty()) {
        column.stored_name = Layout::stored_name(&column.name, column.id, |name| taken.contains(name));
        taken.insert(column.stored_name.to_lowercase());
    }
    columns
}
