//! Each rule over a whole table, as SQL.

use weir_contract::{Aggregate, Buckets, Check, DriftMeasure, Literal, Object, OutlierLimit, Property, Rule, Type};
use weir_core::{Error, Result, clock};
use weir_format::{Renderer, read_literals};
use weir_sql::{quote_name, quote_text};

/// The schema whose tables have a `_row` column. They are named by their number, as names may repeat across files.
pub(super) const NUMBERED: &str = "numbered";

pub(super) enum Query {
    /// Gives one number.
    Number(String),
    /// Gives a count of things that are wrong.
    Count(String),
    /// Gives `_row` and `v` for each offence.
    Offences(String),
}

pub(super) fn reads_rows(rule: &Rule) -> bool {
    match rule.check {
        Check::Unchecked(_) | Check::Columns { .. } | Check::ColumnCount => false,
        Check::RowCount => rule.filter.is_some(),
        _ => true,
    }
}

/// Fills in `{object}` and `{property}`, in each of the spellings that contracts use.
pub(crate) fn fill_placeholders(sql: &str, object: &Object, property: Option<&str>) -> String {
    let table = (["object", "table", "model"], Some(quote_name(&object.name)));
    let column = (["property", "column", "field"], property.map(|path| column_sql(object, path)));
    let mut sql = sql.to_owned();
    for (names, value) in [table, column] {
        for (name, value) in
            names.iter().zip(std::iter::repeat(&value)).filter_map(|(name, it)| Some((name, it.as_ref()?)))
        {
            for spelling in
                [format!("\"${{{name}}}\""), format!("\"{{{name}}}\""), format!("${{{name}}}"), format!("{{{name}}}")]
            {
                sql = sql.replace(&spelling, value);
            }
        }
    }
    sql
}

fn column_sql(object: &Object, path: &str) -> String {
    match (object.index_of(path), path.split_once('.')) {
        (None, Some((top, members))) => {
            members.split('.').fold(quote_name(top), |sql, it| format!("{sql}[{}]", quote_text(it)))
        }
        _ => quote_name(path),
    }
}

/// `table` is the object's own number, and `other` the number and property of the object to reconcile with.
pub(super) fn query(
    rule: &Rule,
    object: &Object,
    table: usize,
    other: Option<(usize, Option<&String>)>,
) -> Result<Query> {
    let path = rule.property.as_deref();
    let property = object.paths().into_iter().find(|(known, _)| Some(known.as_str()) == path).map(|(_, it)| it);
    let filter = rule.filter.as_ref().map_or("true".to_owned(), |sql| fill_placeholders(&sql.text, object, path));
    let rows = format!("(select * from {NUMBERED}.\"{table}\" where (\n{filter}\n))");
    let column = match path {
        Some(path) if path.contains("[]") && !matches!(rule.check, Check::Sql(_) | Check::RowCount) => {
            return Err(Error::invalid("rules over many rows cannot stand inside an array"));
        }
        Some(path) => column_sql(object, path),
        None => "null".to_owned(),
    };
    let values = format!("(select _row, {column} as v from {rows} where {column} is not null)");
    let listed = |literals: &[Literal]| literals_sql(property, literals);

    Ok(match &rule.check {
        Check::Sql(sql) if rule.filter.is_none() => Query::Number(fill_placeholders(&sql.text, object, path)),
        Check::Sql(sql) => {
            let query = fill_placeholders(sql.text.trim().trim_end_matches(';'), object, path);
            let name = quote_name(&object.name);
            Query::Number(format!("with {name} as (select * except (_row) from {rows}) select * from (\n{query}\n)"))
        }
        Check::RowCount => Query::Number(format!("select count(*) from {rows}")),
        Check::Aggregate(aggregate) => {
            let is_count = matches!(aggregate, Aggregate::Count | Aggregate::DistinctCount | Aggregate::DistinctShare);
            if !is_count && !property.is_some_and(|property| property.data_type.is_numeric()) {
                return Err(Error::invalid("this rule is for numbers; for times, use `range` or an SQL rule"));
            }
            Query::Number(format!("select {} from {values}", aggregate_sql(*aggregate)))
        }
        Check::Freshness(_) => Query::Number(format!(
            "select ({} - arrow_cast(arrow_cast(max(v), 'Timestamp(Microsecond, None)'), 'Int64')) / 1e6 from {values}",
            clock::now_micros()
        )),
        Check::DuplicateValues(names) => {
            let names: Vec<_> = names.iter().map(|name| column_sql(object, name)).collect();
            let (key, present) = (names.join(", "), names.join(" is not null and "));
            Query::Offences(format!(
                "select _row, v from (select _row, concat_ws(', ', {key}) as v, row_number() over (partition by {key} order by _row) \
                 as n from {rows} where {present} is not null) where n = 2"
            ))
        }
        Check::Order { decreasing, strictly, per } => {
            let wrong_way = [["<", "<="], [">", ">="]][usize::from(*decreasing)][usize::from(*strictly)];
            let per: Vec<_> = per.iter().map(|name| quote_name(name)).collect();
            let groups = if per.is_empty() { String::new() } else { format!("partition by {}", per.join(", ")) };
            Query::Offences(format!(
                "select _row, v from (select _row, {column} as v, lag({column}) over ({groups} order by _row) as earlier \
                 from {rows} where {column} is not null) where v {wrong_way} earlier"
            ))
        }
        Check::Outliers(limit) => {
            let (low, high, is_outlier) = match limit {
                OutlierLimit::ZScore(z) => {
                    (Aggregate::Mean, Aggregate::Stddev, format!("b > 0 and abs(v - a) >= {z:?} * b"))
                }
                OutlierLimit::Iqr(k) => (
                    Aggregate::Quantile(0.25),
                    Aggregate::Quantile(0.75),
                    format!("v < a - {k:?} * (b - a) or v > b + {k:?} * (b - a)"),
                ),
            };
            let (a, b) = (aggregate_sql(low), aggregate_sql(high));
            Query::Offences(format!(
                "select _row, v from {values}, (select {a} as a, {b} as b from {values} where not isnan(cast(v as double))) \
                 where isnan(cast(v as double)) or ({is_outlier})"
            ))
        }
        Check::Contains(wanted) => {
            let absent: Vec<_> =
                listed(wanted)?.iter().map(|it| format!("cast(count(*) filter (where v = {it}) = 0 as int)")).collect();
            Query::Count(format!("select {} from (select distinct v from {values})", absent.join(" + ")))
        }
        Check::MostCommon(allowed) => Query::Count(format!(
            "select sum(cast(v not in ({}) as int)) from (select v, rank() over (order by count(*) desc) as place \
             from {values} group by v) where place = 1",
            listed(allowed)?.join(", ")
        )),
        Check::Drift { measure, buckets, weights } => {
            let conditions: Vec<_> = match buckets {
                Buckets::Values(literals) => listed(literals)?.iter().map(|value| format!("v = {value}")).collect(),
                Buckets::Edges(edges) => (edges.windows(2).enumerate())
                    .map(|(at, pair)| {
                        format!(
                            "v >= {:?} and v <{} {:?}",
                            pair[0],
                            if at + 2 == edges.len() { "=" } else { "" },
                            pair[1]
                        )
                    })
                    .collect(),
            };
            Query::Number(drift_sql(*measure, &conditions, weights, &values))
        }
        Check::Reconcile { .. } => {
            let (other, other_property) = other.ok_or_else(|| Error::invalid("there is nothing to reconcile with"))?;
            let total =
                |column: Option<String>| column.map_or("count(*)".to_owned(), |it| format!("coalesce(sum({it}), 0)"));
            let (ours, theirs) = (total(path.map(|_| column)), total(other_property.map(|name| quote_name(name))));
            let share = if rule.threshold.percent { " * 100 / abs(b)" } else { "" };
            // Sums of floats depend on their order in the last digits.
            let is_float = property.is_some_and(|property| matches!(property.data_type, Type::Number { .. }));
            let agree = if is_float { "abs(a - b) <= 1e-12 * abs(b)" } else { "a = b" };
            Query::Number(format!(
                "select case when {agree} then 0 else cast(abs(a - b) as double){share} end \
                 from (select {ours} as a from {rows}), (select {theirs} as b from {NUMBERED}.\"{other}\")"
            ))
        }
        _ => return Err(Error::internal(format!("`{}` is not a rule over a table", rule.label))),
    })
}

fn aggregate_sql(aggregate: Aggregate) -> String {
    match aggregate {
        Aggregate::Min => "min(v)".into(),
        Aggregate::Max => "max(v)".into(),
        Aggregate::Mean => "avg(cast(v as double))".into(),
        Aggregate::Sum => "sum(v)".into(),
        Aggregate::Stddev => "stddev(cast(v as double))".into(),
        Aggregate::Quantile(share) => format!("percentile_cont({share:?}) within group (order by cast(v as double))"),
        Aggregate::Count => "count(v)".into(),
        Aggregate::DistinctCount => "count(distinct v)".into(),
        Aggregate::DistinctShare => "count(distinct v) / cast(count(v) as double)".into(),
    }
}

/// Values outside every bucket form one more, with no weight. An empty bucket counts as a share of 1 in 10,000.
fn drift_sql(measure: DriftMeasure, conditions: &[String], weights: &[f64], values: &str) -> String {
    let bucket: String =
        conditions.iter().enumerate().map(|(at, condition)| format!(" when {condition} then {at}")).collect();
    let baseline: Vec<_> =
        weights.iter().chain([&0.0]).enumerate().map(|(at, weight)| format!("({at}, {weight:?})")).collect();
    let factor = if measure == DriftMeasure::KullbackLeibler { "seen" } else { "(seen - weight)" };
    format!(
        "select sum({factor} * ln(greatest(seen, 1e-4) / greatest(weight, 1e-4))) from (select weight, \
         coalesce(n, 0) / cast(sum(n) over () as double) as seen from (values {}) as baseline(bucket, weight) left join \
         (select case{bucket} else {} end as found, count(*) as n from {values} group by 1) on bucket = found)",
        baseline.join(", "),
        conditions.len()
    )
}

/// The contract's values as SQL literals, read as the property's own values are.
fn literals_sql(property: Option<&Property>, literals: &[Literal]) -> Result<Vec<String>> {
    let property = property.filter(|_| !literals.is_empty()).ok_or_else(|| Error::invalid("`values` lists nothing"))?;
    let values = read_literals(property, literals).map_err(|diagnostic| Error::invalid(diagnostic.message))?;
    let renderer = Renderer::new(&values)?;
    let literal = |row| renderer.text(row).map(|text| if renderer.is_text(row) { quote_text(&text) } else { text });
    Ok((0..literals.len()).filter_map(literal).collect())
}
