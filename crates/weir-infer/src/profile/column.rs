//! Gathers one property's figures, batch by batch.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use arrow::row::{RowConverter, SortField};
use serde_json::Value;
use weir_contract::{Property, Type};
use weir_core::{Context, Result, text};
use weir_format::{Renderer, arrow_type};

use super::counts::Counts;
use super::spread::{Moments, Spread};
use super::{Bin, ColumnProfile, Common, Figures, Lengths};

const PROFILING: &str = "profiling a column";
const BINS: usize = 20;
const COMMONEST: usize = 5;

pub(super) struct Tally {
    profile: ColumnProfile,
    data_type: Type,
    /// Gives values of any plain type as bytes that sort as they do. `None` for nested types.
    converter: Option<RowConverter>,
    ends: Option<[Vec<u8>; 2]>,
    counts: Counts,
    spread: Spread,
    lengths: Moments,
    children: Vec<Tally>,
}

impl Tally {
    pub fn new(path: String, property: &Property, in_sensitive: bool, most_kept: usize) -> Result<Self> {
        let (data_type, sensitive) = (property.data_type.clone(), in_sensitive || property.is_sensitive());
        let children = property.children(&path).into_iter().map(|(path, it)| Self::new(path, it, sensitive, most_kept));
        let converter =
            (!data_type.is_nested()).then(|| RowConverter::new(vec![SortField::new(arrow_type(&data_type))]));
        Ok(Self {
            children: children.collect::<Result<_>>()?,
            converter: converter.transpose().context(PROFILING)?,
            profile: ColumnProfile {
                name: path,
                data_type: data_type.to_string(),
                unit: property.unit.clone(),
                sensitive,
                ..ColumnProfile::default()
            },
            data_type,
            ends: None,
            counts: Counts::new(most_kept),
            spread: Spread::new(most_kept),
            lengths: Moments::default(),
        })
    }

    pub fn take(&mut self, array: &ArrayRef) -> Result<()> {
        self.profile.nulls += array.null_count() as u64;
        self.profile.values += (array.len() - array.null_count()) as u64;
        let (parts, offsets) = match array.data_type() {
            DataType::Struct(_) => (array.as_struct().columns(), &[][..]),
            DataType::List(_) => {
                (std::slice::from_ref(array.as_list::<i32>().values()), array.as_list().value_offsets())
            }
            DataType::Map(..) => (array.as_map().entries().columns(), array.as_map().value_offsets()),
            _ => return self.take_plain(array),
        };
        let lengths = offsets.windows(2).enumerate().filter(|(row, _)| array.is_valid(*row));
        lengths.for_each(|(_, pair)| self.lengths.add((pair[1] - pair[0]).into()));
        self.children.iter_mut().zip(parts).try_for_each(|(child, part)| child.take(part))
    }

    fn take_plain(&mut self, array: &ArrayRef) -> Result<()> {
        let Some(converter) = &self.converter else { return Ok(()) };
        let rows = converter.convert_columns(std::slice::from_ref(array)).context(PROFILING)?;
        let numbers = match &self.data_type {
            numeric if numeric.is_numeric() => Some(cast(array, &DataType::Float64)),
            time if time.is_temporal() => {
                Some(cast(array, &DataType::Int64).and_then(|it| cast(&it, &DataType::Float64)))
            }
            _ => None,
        };
        let numbers = numbers.transpose().context(PROFILING)?;
        let numbers = numbers.as_ref().map(AsArray::as_primitive::<Float64Type>);
        for row in (0..array.len()).filter(|row| array.is_valid(*row)) {
            match numbers.map(|numbers| numbers.value(row)) {
                Some(number) if !number.is_finite() => {
                    self.profile.not_finite += 1;
                    continue;
                }
                Some(number) => self.spread.add(number),
                None => {}
            }
            let value = rows.row(row).data();
            self.counts.add(value);
            let [least, most] = self.ends.get_or_insert_with(|| [value.to_vec(), value.to_vec()]);
            if value < least.as_slice() {
                value.clone_into(least);
            } else if value > most.as_slice() {
                value.clone_into(most);
            }
        }
        let texts = array.as_string_view_opt().into_iter().flatten().flatten();
        texts.for_each(|text| self.lengths.add(text.chars().count() as f64));
        Ok(())
    }

    /// Adds this property's profile and then those of its parts. `malformed` of its nulls are whole bad records.
    pub fn finish(mut self, malformed: u64, profiles: &mut Vec<ColumnProfile>) -> Result<()> {
        let figures = if self.profile.sensitive { Figures::default() } else { self.figures()? };
        let distinct = self.converter.is_some().then(|| self.counts.distinct().min(self.profile.values));
        let estimates = [
            ("distinct", !self.counts.is_exact),
            ("commonest", !self.counts.is_exact && !figures.commonest.is_empty()),
            ("quartiles", !self.spread.is_exact() && figures.quartiles.is_some()),
            ("histogram", !self.spread.is_exact() && !figures.histogram.is_empty()),
        ];
        let estimated = estimates.into_iter().filter_map(|(name, is_estimate)| is_estimate.then_some(name)).collect();
        let nulls = self.profile.nulls.saturating_sub(malformed);
        profiles.push(ColumnProfile { nulls, distinct, figures, estimated, ..self.profile });
        let malformed = if matches!(self.data_type, Type::Object(_)) { malformed } else { 0 };
        self.children.into_iter().try_for_each(|child| child.finish(malformed, profiles))
    }

    fn figures(&mut self) -> Result<Figures> {
        let quartiles = self
            .spread
            .quartiles()
            .map(|[first, second, third]| -> Result<_> { Ok([self.at(first)?, self.at(second)?, self.at(third)?]) });
        let bins = self.spread.histogram(BINS).into_iter();
        let commonest = self.counts.commonest(COMMONEST).into_iter();
        let end = |side: usize| self.ends.as_ref().map(|ends| self.value(&ends[side])).transpose();
        let numbers = Some(&self.spread.moments).filter(|moments| moments.count > 0 && self.data_type.is_numeric());
        let Moments { count, least, most, mean, .. } = self.lengths;
        Ok(Figures {
            min: end(0)?,
            max: end(1)?,
            mean: numbers.map(|moments| moments.mean),
            stddev: numbers.and_then(Moments::stddev),
            quartiles: quartiles.transpose()?,
            commonest: commonest
                .map(|(it, count)| Ok(Common { value: self.value(it)?, count }))
                .collect::<Result<_>>()?,
            lengths: (count > 0).then_some(Lengths { min: least as u64, max: most as u64, mean }),
            histogram: bins
                .map(|(from, to, count)| Ok(Bin { from: self.at(from)?, to: self.at(to)?, count }))
                .collect::<Result<_>>()?,
        })
    }

    /// The value that the converter gave these bytes for.
    fn value(&self, bytes: &[u8]) -> Result<Value> {
        let Some(converter) = &self.converter else { return Ok(Value::Null) };
        let arrays = converter.convert_rows([converter.parser().parse(bytes)]).context(PROFILING)?;
        first_value(&arrays[0])
    }

    /// The number or the time at a point of the spread.
    fn at(&self, point: f64) -> Result<Value> {
        if !self.data_type.is_temporal() {
            return Ok(point.into());
        }
        let count: ArrayRef = Arc::new(Int64Array::from(vec![point.round() as i64]));
        first_value(&cast(&count, &arrow_type(&self.data_type)).context(PROFILING)?)
    }
}

/// A decimal is given as a string, as a JSON reader would round it.
fn first_value(array: &ArrayRef) -> Result<Value> {
    let renderer = Renderer::new(array)?;
    match renderer.is_text(0) || matches!(array.data_type(), DataType::Decimal128(..)) {
        true => Ok(text::clipped(&renderer.text(0).unwrap_or_default()).into()),
        false => serde_json::from_str(&renderer.json(0)).context(PROFILING),
    }
}
