//! Turns the draft for a table with a column per sensor into one for a reading a row.

use weir_contract::{Check, Object, Property, Type, Unpivot};
use weir_core::{Error, Result, text};

use crate::guess::Field;
use crate::{names, roles};

/// `fields` are those of the object's properties. Gives a note on what was turned.
pub(crate) fn apply(object: &mut Object, fields: &[Field]) -> Result<String> {
    let is_reading = |field: &&Field| {
        matches!(field.data_type(), Type::Number { .. })
            && !(roles::is_counter(field) && field.name().starts_with("column_"))
    };
    let turned: Vec<_> = fields.iter().filter(is_reading).map(|field| &field.guess.property).collect();
    let columns: Vec<_> = turned.iter().map(|property| property.name.clone()).collect();
    if columns.is_empty() {
        return Err(Error::invalid("there is no column of measurements to unpivot").hint("leave out --unpivot"));
    }
    let [name, value] = ["sensor", "value"].map(|wanted| names::unused(wanted, fields.iter().map(Field::name)));
    let mut reading = Property::new(&value, Type::Number { single: false });
    reading.unit = turned[0].unit.clone().filter(|unit| turned.iter().all(|it| it.unit.as_ref() == Some(unit)));
    reading.notation.missing = turned.iter().flat_map(|property| property.notation.missing.clone()).collect();
    reading.notation.missing.sort();
    reading.notation.missing.dedup();
    let units: Vec<_> = turned.iter().filter_map(|it| Some(format!("{} in {}", it.name, it.unit.as_ref()?))).collect();
    reading.description = (reading.unit.is_none() && !units.is_empty()).then(|| units.join(", "));

    // The sensor joins whatever told rows apart.
    let mut key: Vec<_> = object.key_names().into_iter().map(str::to_owned).collect();
    let before_time = |names: &[String]| names.len() - usize::from(names.last() == object.settings.time.as_ref());
    if !key.is_empty() {
        key.insert(before_time(&key), name.clone());
    }
    object.rules.retain(|rule| rule.property.as_ref().is_none_or(|property| !columns.contains(property)));
    for rule in &mut object.rules {
        if let Check::DuplicateValues(names) = &mut rule.check {
            names.insert(before_time(names), name.clone());
        }
    }
    object.properties.retain(|property| !columns.contains(&property.name));
    object.properties.extend([Property { required: !key.is_empty(), ..Property::new(&name, Type::String) }, reading]);
    object.key = key.iter().filter_map(|part| object.index_of(part)).collect();
    object.settings.series.push(name.clone());

    let note = format!("Each of {} becomes a row, with its name in `{name}`.", text::listed(&columns, 6));
    object.settings.read.unpivot = Some(Unpivot { name, value, columns });
    Ok(note)
}
