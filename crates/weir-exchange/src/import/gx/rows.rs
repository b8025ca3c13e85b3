//! Expectations that judge several columns of each row.

use weir_contract::{Check, Type};

use super::{Expectation, unknown};
use crate::import::arguments::{Outcome, items};
use crate::import::columns::{Columns, NUMBER, expression, sql_value};

pub(super) fn check(expectation: &Expectation, columns: &mut Columns) -> Outcome<Check> {
    let arguments = expectation.arguments;
    let names = match expectation.kind {
        kind if kind.starts_with("column_pair_values") => {
            vec![arguments.text("column_A")?, arguments.text("column_B")?]
        }
        _ => arguments.texts("column_list").or_else(|_| unknown())?,
    };
    let quoted: Vec<_> = names.iter().map(|name| columns.sql(name)).collect();
    let each = |test: &dyn Fn(&String) -> String, joint: &str| quoted.iter().map(test).collect::<Vec<_>>().join(joint);
    let condition = match expectation.kind {
        "compound_columns_to_be_unique" => {
            if arguments.text("ignore_row_if") != Ok("any_value_is_missing") {
                columns.note(None, "a combination with a null in it now never counts as a duplicate");
            }
            return Ok(Check::DuplicateValues(names.into_iter().map(str::to_owned).collect()));
        }
        "column_pair_values_a_to_be_greater_than_b" => {
            share_type(&names, columns);
            names.iter().for_each(|name| columns.ordered(name));
            quoted.join(if arguments.flag("or_equal", false)? { " >= " } else { " > " })
        }
        "column_pair_values_to_be_equal" | "multicolumn_values_to_be_equal" if names.len() > 1 => {
            share_type(&names, columns);
            quoted.windows(2).map(|pair| pair.join(" = ")).collect::<Vec<_>>().join(" and ")
        }
        "column_pair_values_to_be_in_set" => {
            let pairs = arguments.list("value_pairs_set")?;
            for (index, name) in names.iter().enumerate() {
                columns.imply_from(name, &pairs.iter().map(|pair| pair[index].clone()).collect::<Vec<_>>());
            }
            let equals = |column: &String, value| sql_value(value).map(|value| format!("{column} = {value}"));
            let choices = pairs.iter().map(|pair| match items(pair) {
                [a, b] => Ok(format!("({} and {})", equals(&quoted[0], a)?, equals(&quoted[1], b)?)),
                _ => Err("`value_pairs_set` is not a list of pairs".to_owned()),
            });
            choices.collect::<Outcome<Vec<_>>>()?.join(" or ")
        }
        "multicolumn_sum_to_equal" => {
            names.iter().for_each(|name| drop(columns.imply(name, NUMBER)));
            format!("{} = {}", quoted.join(" + "), arguments.number("sum_total")?)
        }
        "select_column_values_to_be_unique_within_record" | "multicolumn_values_to_be_unique" if names.len() > 1 => {
            share_type(&names, columns);
            let differs = |at: usize| format!("{} not in ({})", quoted[at], quoted[at + 1..].join(", "));
            if names.len() > 200 {
                return Err("it compares more than 200 columns".to_owned());
            }
            return Ok(expression((0..names.len() - 1).map(differs).collect::<Vec<_>>().join(" and ")));
        }
        _ => return unknown(),
    };
    // In Weir a condition that is null passes. Great Expectations fails such a row unless `ignore_row_if` spares it.
    Ok(expression(match arguments.text("ignore_row_if") {
        Ok("either_value_is_missing" | "any_value_is_missing") => condition,
        Ok("neither" | "never") => format!("coalesce({condition}, false)"),
        _ => format!("coalesce({condition}, {})", each(&|column| format!("{column} is null"), " and ")),
    }))
}

/// Columns that are compared with each other have one type.
fn share_type(names: &[&str], columns: &mut Columns) {
    let stated = names.iter().map(|name| columns.get(name).data_type.clone()).find(|it| *it != Type::Any);
    let shared = stated.map(|it| if it.is_numeric() { NUMBER } else { it }).unwrap_or(Type::Any);
    for name in names {
        columns.imply(name, shared.clone());
    }
}
