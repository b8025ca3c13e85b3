//! Copies context into records before they are judged. A value that a record brings itself stays.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringViewArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::is_null;
use arrow::compute::kernels::zip::zip;
use weir_contract::{Object, Property, Type};
use weir_core::{Context, Result};
use weir_format::{Decoded, Decoder, Fault, series_names};

const COPYING: &str = "copying context";

/// The entities that records are about.
pub trait Surroundings: Debug + Send + Sync {
    fn find(&self, ids: &StringViewArray) -> Found;
}

pub struct Found {
    /// The rows that name an entity which is not there.
    pub unknown: BooleanBuffer,
    /// One for each of the object's context paths.
    pub texts: Vec<StringViewArray>,
}

#[derive(Debug)]
pub(super) struct Copying {
    id: usize,
    pub columns: Vec<usize>,
    /// Reads entities' values as the types of those columns that are not strings.
    decoder: Decoder,
}

impl Copying {
    pub fn new(object: &Object) -> Option<Self> {
        let id = object.index_of(&object.settings.context.as_ref()?.link.id)?;
        let columns: Vec<_> = object.context_paths().map(|(column, _)| column).collect();
        let own = columns.iter().map(|column| &object.properties[*column]).filter(|it| it.data_type != Type::String);
        let properties = own.map(|it| Property::new(&it.name, it.data_type.clone())).collect();
        Some(Self { id, columns, decoder: Decoder::new(&Object { properties, ..Object::default() }).ok()? })
    }

    /// Puts typed columns in the place of their texts, and adds the faults of the values that records will take.
    fn convert(&self, columns: &mut [ArrayRef], decoded: &mut Decoded) -> Result<()> {
        let schema = decoded.batch.schema();
        let named = self.columns.iter().map(|column| schema.field(*column).name()).zip(columns);
        let mut typed: Vec<_> = named.filter(|(name, _)| self.decoder.schema().index_of(name).is_ok()).collect();
        if typed.is_empty() {
            return Ok(());
        }
        let texts = RecordBatch::try_from_iter(typed.iter().map(|(name, texts)| (name, ArrayRef::clone(texts))));
        let copied = self.decoder.decode(texts.context(COPYING)?.into())?;
        typed.iter_mut().zip(copied.batch.columns()).for_each(|((_, column), read)| **column = read.clone());

        let lacks = |fault: &Fault| {
            let name = fault.path.as_deref().unwrap_or_default();
            let own = decoded
                .batch
                .column_by_name(name)
                .or_else(|| decoded.batch.column_by_name(name.split(['.', '[']).next().unwrap_or_default()));
            own.is_none_or(|own| own.is_null(fault.row as usize))
        };
        let worded = |fault: Fault| Fault { message: format!("{}, in its entity", fault.message), ..fault };
        let faults: Vec<_> = copied.faults.into_iter().filter(lacks).map(worded).collect();
        decoded.faults.extend(faults);
        Ok(())
    }

    /// Gives the rows whose entity is unknown.
    pub fn fill(&self, decoded: &mut Decoded, surroundings: &dyn Surroundings) -> Result<BooleanBuffer> {
        let Found { unknown, texts } = surroundings.find(&series_names(&decoded.batch, &[self.id])?);
        let mut copied: Vec<_> = texts.into_iter().map(|texts| Arc::new(texts) as ArrayRef).collect();
        self.convert(&mut copied, decoded)?;
        let mut all = decoded.batch.columns().to_vec();
        for (column, copied) in self.columns.iter().zip(&copied) {
            let own = &all[*column];
            all[*column] = match own.null_count() == own.len() {
                true => copied.clone(),
                false => is_null(own).and_then(|is_null| zip(&is_null, copied, own)).context(COPYING)?,
            };
            decoded.present[*column] = true;
        }
        decoded.batch = RecordBatch::try_new(decoded.batch.schema(), all).context(COPYING)?;
        Ok(unknown)
    }
}
