//! The estimates of Bonilla et al. (2024) for a full join: their formula 4 for shares of rows, and 5 and 6 for shares of
//! cells. They take keys to be unique, and are shown only for comparison.

use weir_contract::Dimension;
use weir_quality::check::{Scores, is_by_rows};

use super::InputForecast;
use super::counts::Counts;
use super::join::Joined;

pub(super) fn scores(inputs: &[Counts], each: &[InputForecast], joined: &Joined) -> Scores {
    let count = |place: usize, is_counted: &dyn Fn(&u128) -> bool| {
        inputs[place].by_key.keys().filter(|key| is_counted(key)).count() as f64
    };
    let in_all = count(0, &|key| inputs.iter().all(|input| input.by_key.contains_key(key)));
    let in_any: f64 = (0..inputs.len())
        .map(|at| {
            inputs[at].keyless.rows as f64
                + count(at, &|key| inputs[..at].iter().all(|it| !it.by_key.contains_key(key)))
        })
        .sum();

    let of_rows = |dimension: Dimension| {
        let share = |it: &InputForecast| it.rows as f64 - in_all / inputs.len() as f64;
        each.iter().map(|it| it.scores[&dimension].unwrap_or(1.0) * share(it)).sum::<f64>() / joined.rows as f64
    };
    let of_cells = |dimension: Dimension| {
        let errors = |(place, input): (usize, &Counts)| {
            let (faults, has_key) = (input.all.faults(dimension), u64::from(place == 0));
            let columns = input.other_columns as u64 + has_key * input.key_columns as u64;
            let lacking = in_any - input.by_key.len() as f64 - input.keyless.rows as f64;
            (faults.rows * columns + faults.other_cells + has_key * faults.key_cells) as f64
                + lacking * input.other_columns as f64
        };
        1.0 - inputs.iter().enumerate().map(errors).sum::<f64>() / (joined.columns as f64 * joined.rows as f64)
    };
    let estimate = |it: Dimension| if is_by_rows(it) { of_rows(it) } else { of_cells(it) };
    joined.scores().into_iter().map(|(dimension, exact)| (dimension, exact.map(|_| estimate(dimension)))).collect()
}
