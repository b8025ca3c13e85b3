//! What can be wrong with one value. A null offends only `Null`.

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, AsArray, Scalar, StringViewArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::{cmp, numeric};
use arrow::datatypes::{DataType, Float64Type};
use foldhash::HashSet;
use weir_contract::Pattern;
use weir_core::{Context, Result};

use super::hash::hashes;
use super::values::valid_rows;

#[derive(Debug)]
pub(super) enum Predicate {
    Null,
    Beyond {
        limit: ArrayRef,
        is_upper: bool,
        exclusive: bool,
    },
    NotMultipleOf(ArrayRef),
    SizeOutside(RangeInclusive<u64>),
    NoMatch(Pattern),
    Unfit(fn(&str) -> bool),
    /// Offended by the listed values if `listed_offend`, and otherwise by all others.
    Listed {
        texts: HashSet<String>,
        hashes: HashSet<u128>,
        listed_offend: bool,
    },
    RepeatsItems,
    Any(Vec<Predicate>),
}

impl Predicate {
    pub fn among(values: &[ArrayRef]) -> Self {
        Self::listed(values, true)
    }

    pub fn not_among(values: &[ArrayRef]) -> Self {
        Self::listed(values, false)
    }

    fn listed(values: &[ArrayRef], listed_offend: bool) -> Self {
        let texts = values.iter().filter_map(|values| values.as_string_view_opt()).flatten().flatten();
        Self::Listed {
            texts: texts.map(str::to_owned).collect(),
            hashes: values.iter().flat_map(|values| hashes(values, 0)).collect(),
            listed_offend,
        }
    }

    pub fn counts_nulls(&self) -> bool {
        matches!(self, Self::Null) || matches!(self, Self::Any(parts) if parts.iter().any(Self::counts_nulls))
    }

    pub fn offenders(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        let each = |offends: &dyn Fn(usize) -> bool| BooleanBuffer::collect_bool(values.len(), offends);
        let offenders = match (self, values.data_type()) {
            (Self::Null, _) => return Ok(!&valid_rows(values)),
            (Self::Any(parts), _) => {
                let none = BooleanBuffer::new_unset(values.len());
                return parts.iter().try_fold(none, |found, part| Ok(&found | &part.offenders(values)?));
            }
            // Arrow orders NaN last and -0 below 0; here NaN breaks any bound and zeros are equal.
            (Self::Beyond { limit, is_upper, exclusive }, DataType::Float64) => {
                let sign = if *is_upper { 1.0 } else { -1.0 };
                let (limit, numbers) = (sign * floats(limit)[0], floats(values));
                let limit = if *exclusive { limit.next_down() } else { limit };
                !&BooleanBuffer::collect_bool(numbers.len(), |row| sign * numbers[row] <= limit)
            }
            (Self::Beyond { limit, is_upper, exclusive }, _) => {
                let compare =
                    [[cmp::lt, cmp::lt_eq], [cmp::gt, cmp::gt_eq]][usize::from(*is_upper)][usize::from(*exclusive)];
                compare(values, &Scalar::new(limit)).context("comparing with a bound")?.into_parts().0
            }
            // 0.3 is a multiple of 0.1, though not in binary.
            (Self::NotMultipleOf(step), DataType::Float64) => !&each(&|row| {
                let times = floats(values)[row] / floats(step)[0];
                (times - times.round()).abs() <= 4.0 * f64::EPSILON * times.abs()
            }),
            (Self::NotMultipleOf(step), _) => {
                let zero = numeric::rem(step, step).context("checking `multipleOf`")?;
                let remainders = numeric::rem(values, &Scalar::new(step)).context("checking `multipleOf`")?;
                cmp::neq(&remainders, &Scalar::new(zero)).context("checking `multipleOf`")?.into_parts().0
            }
            (Self::SizeOutside(sizes), DataType::Utf8View) => {
                let strings = values.as_string_view();
                let views = strings.views();
                BooleanBuffer::collect_bool(views.len(), |row| {
                    // A character takes one to four bytes, which mostly settles it.
                    let bytes = u64::from(views[row] as u32);
                    (bytes > *sizes.end() || bytes.div_ceil(4) < *sizes.start())
                        && !sizes.contains(&(strings.value(row).chars().count() as u64))
                })
            }
            (Self::SizeOutside(sizes), DataType::Binary) => {
                each(&|row| !sizes.contains(&(values.as_binary::<i32>().value_length(row) as u64)))
            }
            (Self::SizeOutside(sizes), _) => {
                each(&|row| !sizes.contains(&(values.as_list::<i32>().value_length(row) as u64)))
            }
            (Self::NoMatch(pattern), DataType::Utf8View) => {
                remembering(values.as_string_view(), |text| !pattern.is_match(text))
            }
            (Self::Unfit(fits), DataType::Utf8View) => remembering(values.as_string_view(), |text| !fits(text)),
            (Self::NoMatch(_) | Self::Unfit(_), _) => BooleanBuffer::new_unset(values.len()),
            (Self::Listed { texts, listed_offend, .. }, DataType::Utf8View) => {
                remembering(values.as_string_view(), |text| texts.contains(text) == *listed_offend)
            }
            (Self::Listed { hashes: listed, listed_offend, .. }, _) => {
                hashes(values, 0).iter().map(|hash| listed.contains(hash) == *listed_offend).collect()
            }
            (Self::RepeatsItems, _) => {
                let (offsets, mut items) =
                    (values.as_list::<i32>().value_offsets(), hashes(values.as_list::<i32>().values(), 0));
                BooleanBuffer::collect_bool(values.len(), |row| {
                    let items = &mut items[offsets[row] as usize..offsets[row + 1] as usize];
                    items.sort_unstable();
                    items.windows(2).any(|pair| pair[0] == pair[1])
                })
            }
        };
        Ok(values.nulls().map_or_else(|| offenders.clone(), |nulls| &offenders & nulls.inner()))
    }
}

fn floats(values: &ArrayRef) -> &[f64] {
    values.as_primitive::<Float64Type>().values()
}

/// Codes and versions repeat, and equal views are equal strings, so most answers are already known.
fn remembering(strings: &StringViewArray, offends: impl Fn(&str) -> bool) -> BooleanBuffer {
    let views = strings.views();
    let slots = views.len().next_power_of_two().clamp(2, 1024);
    let mut known = vec![(u128::MAX, false); slots];
    BooleanBuffer::collect_bool(views.len(), |row| {
        let view = views[row];
        let mixed = (view as u64 ^ ((view >> 64) as u64).rotate_left(29)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let slot = &mut known[(mixed >> 54) as usize & (slots - 1)];
        if slot.0 != view {
            *slot = (view, strings.is_valid(row) && offends(strings.value(row)));
        }
        slot.1
    })
}
