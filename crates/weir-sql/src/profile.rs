//! `profile(x)`: the figures of a column's values, in one pass and bounded memory.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Float64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature, Volatility};

/// Beyond this many values, quartiles and outliers are those of an even sample.
const MOST_KEPT: usize = 1 << 16;
const FIGURES: [&str; 8] =
    ["minimum", "maximum", "mean", "deviation", "lower_quartile", "median", "upper_quartile", "outliers"];

static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
    let figures = FIGURES.map(|name| Field::new(name, DataType::Float64, true));
    [Field::new("count", DataType::Int64, true)].into_iter().chain(figures).collect()
});

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Profile;

impl AggregateUDFImpl for Profile {
    fn name(&self) -> &str {
        "profile"
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::any(1, Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Struct(FIELDS.clone()))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![
            Field::new(format_state_name(call.name, "state"), DataType::new_list(DataType::Float64, true), true).into(),
        ])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if call.is_distinct {
            return plan_err!("profile does not take `distinct`");
        }
        Ok(Box::new(Values { least: f64::NAN, most: f64::NAN, one_in: 1.0, ..Values::default() }))
    }
}

#[derive(Debug, Default)]
struct Values {
    count: f64,
    /// Of the finite numbers: how many, their ends, their mean, and the sum of their squared distances from it.
    numbers: f64,
    least: f64,
    most: f64,
    mean: f64,
    squares: f64,
    one_in: f64,
    kept: Vec<f64>,
    draws: u64,
}

impl Values {
    /// At random, since every nth value of devices that take turns would be of the same few.
    fn keeps(draws: &mut u64, one_in: f64) -> bool {
        *draws = draws.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (*draws >> 32) & (one_in as u64 - 1) == 0
    }

    fn thin_to(&mut self, one_in: f64) {
        let share = one_in / std::mem::replace(&mut self.one_in, one_in);
        self.kept.retain(|_| Self::keeps(&mut self.draws, share));
    }

    fn add(&mut self, [count, numbers, least, most, mean, squares, one_in]: [f64; 7], kept: &[f64]) {
        self.count += count;
        if numbers == 0.0 {
            return;
        }
        let (all, apart) = (self.numbers + numbers, mean - self.mean);
        self.squares += squares + apart * apart * self.numbers * numbers / all;
        (self.mean, self.numbers) = (self.mean + apart * numbers / all, all);
        (self.least, self.most) = (self.least.min(least), self.most.max(most));
        if one_in > self.one_in {
            self.thin_to(one_in);
        }
        let share = self.one_in / one_in;
        self.kept.extend(kept.iter().filter(|_| Self::keeps(&mut self.draws, share)));
        while self.kept.len() > MOST_KEPT {
            self.thin_to(self.one_in * 2.0);
        }
    }

    fn figures(&mut self) -> [f64; 8] {
        self.kept.sort_unstable_by(f64::total_cmp);
        let Some(last) = self.kept.len().checked_sub(1) else { return [f64::NAN; 8] };
        let [lower, median, upper] = [0.25, 0.5, 0.75].map(|share| share * last as f64).map(|place| {
            let (below, above) = (self.kept[place as usize], self.kept[place.ceil() as usize]);
            below + (above - below) * place.fract()
        });
        let usual = lower - 1.5 * (upper - lower)..=upper + 1.5 * (upper - lower);
        let outliers = self.kept.iter().filter(|value| !usual.contains(value)).count() as f64 / self.kept.len() as f64;
        let deviation = (self.squares / (self.numbers - 1.0)).sqrt();
        [self.least, self.most, self.mean, deviation, lower, median, upper, outliers]
    }
}

impl Accumulator for Values {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let count = (arguments[0].len() - arguments[0].logical_null_count()) as f64;
        if !arguments[0].data_type().is_numeric() {
            self.count += count;
            return Ok(());
        }
        let floats = cast(&arguments[0], &DataType::Float64)?;
        let finite: Vec<_> =
            floats.as_primitive::<Float64Type>().iter().flatten().filter(|it| it.is_finite()).collect();
        let (numbers, start) = (finite.len() as f64, (f64::INFINITY, f64::NEG_INFINITY, 0.0));
        let (least, most, sum) = finite.iter().fold(start, |all, it| (all.0.min(*it), all.1.max(*it), all.2 + it));
        let squares = finite.iter().map(|it| (it - sum / numbers).powi(2)).sum();
        self.add([count, numbers, least, most, sum / numbers, squares, 1.0], &finite);
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let figure = |it: f64| Arc::new(Float64Array::from(vec![Some(it).filter(|it| it.is_finite())])) as ArrayRef;
        let count = Arc::new(Int64Array::from(vec![self.count as i64])) as ArrayRef;
        let columns = [count].into_iter().chain(self.figures().map(figure)).collect();
        Ok(ScalarValue::Struct(StructArray::try_new(FIELDS.clone(), columns, None)?.into()))
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.kept.capacity() * size_of::<f64>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let head = [self.count, self.numbers, self.least, self.most, self.mean, self.squares, self.one_in];
        let state = Float64Array::from([&head, &self.kept[..]].concat());
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(state)).build_list_scalar()])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for state in states[0].as_list::<i32>().iter().flatten() {
            if let Some((head, kept)) = state.as_primitive::<Float64Type>().values().split_first_chunk() {
                self.add(*head, kept);
            }
        }
        Ok(())
    }
}
