//! Profiles and scores as SQL. The monitor stores the answers for a whole stream; those for each series are views.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use weir_contract::{Dimension, Object, Type};
use weir_core::{Error, Result};
use weir_format::SERIES_SEPARATOR;
use weir_quality::check::is_by_rows;
use weir_quality::{Gate, LABEL_SEPARATOR, rule_label};
use weir_sensor::{Plan, flag_column_name};
use weir_sql::{SqlEngine, TableName, TableProvider, Tables, quote_name, quote_text};
use weir_stream::{Snapshot, View};

use crate::{Host, Observed, Time, read};

/// More would make the query too long.
const MOST_PROFILED: usize = 500;

/// In microseconds. A window should hold some dozens of each series' readings.
pub fn window_length(object: &Object) -> i64 {
    let is_daily = object.time_column().is_some_and(|time| object.properties[time].data_type == Type::Date);
    let is_slow = is_daily || object.settings.every.is_some_and(|period| period.as_secs() >= 600);
    object.settings.watch.window.map_or(if is_slow { 86_400 } else { 3600 }, |it| it.as_secs() as i64) * 1_000_000
}

/// What puts a record in a window: its own time, or else its arrival.
pub(crate) fn time_sql(object: &Object) -> String {
    let Some(time) = object.time_column().map(|column| &object.properties[column]) else {
        return "_ingested_at".to_owned();
    };
    match time.data_type {
        Type::Date => format!("arrow_cast({}, 'Timestamp(µs, \"UTC\")')", quote_name(&time.name)),
        _ => quote_name(&time.name),
    }
}

pub(crate) fn within(time: &str, times: &Range<i64>) -> String {
    format!("{time} >= {} and {time} < {}", Time(times.start).sql(), Time(times.end).sql())
}

/// Whether some rule of one record, or some sensor test, counts towards the dimension.
pub(crate) fn is_measured(dimension: Dimension, gate: &Gate, plan: Option<&Plan>) -> bool {
    let by_rule = gate.rules().any(|rule| rule.dimension == dimension && rule.threshold.allows_none());
    by_rule || plan.is_some_and(|plan| plan.measures(dimension))
}

pub(crate) fn cells_per_row(dimension: Dimension, object: &Object) -> u64 {
    if is_by_rows(dimension) { 1 } else { object.properties.len().max(1) as u64 }
}

pub(crate) struct Queries<'a> {
    snapshot: &'a Snapshot,
    flags: Option<Snapshot>,
    /// `None` for all of time. Windows are counted from its start.
    times: Option<Range<i64>>,
    /// With it, there is a row for each series.
    series_table: Option<Arc<dyn TableProvider>>,
}

impl<'a> Queries<'a> {
    pub fn of_stream(host: &dyn Host, snapshot: &'a Snapshot, times: Range<i64>) -> Self {
        Self { snapshot, flags: host.flags_snapshot(snapshot), times: Some(times), series_table: None }
    }

    pub fn of_series(
        host: &dyn Host,
        snapshot: &'a Snapshot,
        observed: Option<Arc<Observed>>,
        times: Option<Range<i64>>,
    ) -> Result<Self> {
        let series_table = Some(Observed::series_table(observed.into_iter().collect())?);
        Ok(Self { snapshot, flags: host.flags_snapshot(snapshot), times, series_table })
    }

    pub async fn run<T: DeserializeOwned>(&self, engine: &SqlEngine, sql: &str) -> Result<Vec<T>> {
        read(engine.query(sql, self).await?).await
    }

    fn object(&self) -> &Object {
        &self.snapshot.definition.gate.object
    }

    /// `window_start`, and `series` if that is wanted.
    fn groups(&self) -> &str {
        if self.series_table.is_none() { "window_start" } else { "window_start, series" }
    }

    /// A table's rows in the times that are wanted, with the columns of `groups` before `columns`.
    fn select(&self, table: &str, time: &str, series: &str, columns: &str, condition: &str) -> String {
        let length = window_length(self.object());
        let shift = self.times.as_ref().map(|times| times.start.rem_euclid(length)).filter(|shift| *shift != 0);
        let origin = shift.map(|shift| format!(", {}", Time(shift).sql())).unwrap_or_default();
        let window = format!("date_bin(interval '{} seconds', {time}{origin})", length / 1_000_000);
        let series = self.series_table.as_ref().map(|_| format!(", {series} as series")).unwrap_or_default();
        let times = self.times.as_ref().map_or_else(|| format!("{time} is not null"), |times| within(time, times));
        format!("(select {window} as window_start{series}{columns} from {table} where {times} and {condition})")
    }

    fn series_sql(&self, name: fn(&str) -> String) -> String {
        let object = self.object();
        let part = |column: &usize| match &object.properties[*column] {
            text if text.data_type == Type::String => quote_name(&name(&text.name)),
            other => format!("cast({} as varchar)", quote_name(&name(&other.name))),
        };
        match &object.series_columns()[..] {
            [] => "cast('' as varchar)".to_owned(),
            parts => {
                parts.iter().map(part).collect::<Vec<_>>().join(&format!(" || {} || ", quote_text(SERIES_SEPARATOR)))
            }
        }
    }

    fn records(&self, columns: &str, condition: &str) -> String {
        self.select("records", &time_sql(self.object()), &self.series_sql(str::to_owned), columns, condition)
    }

    /// A record that waits only because another of its request was rejected has no fault.
    fn rejected(&self, columns: &str) -> String {
        self.select("rejected", "coalesce(_time, _ingested_at)", "_series", columns, "_rule <> 'atomic'")
    }

    pub fn profile(&self) -> String {
        let (object, groups) = (self.object(), self.groups());
        let roles: Vec<_> = object.series_columns().into_iter().chain(object.time_column()).collect();
        let says_something = |column: &usize| {
            let property = &object.properties[*column];
            let is_own = !roles.contains(column) && property.context.is_none();
            is_own && (property.data_type.is_numeric() || !property.required)
        };
        let mut columns: Vec<_> = (0..object.properties.len()).filter(says_something).take(MOST_PROFILED).collect();
        columns
            .extend((columns.is_empty() && !object.properties.is_empty()).then(|| roles.last().copied().unwrap_or(0)));
        let each = |sql: &dyn Fn(usize, &weir_contract::Property) -> String| {
            columns.iter().map(|column| sql(*column, &object.properties[*column])).collect::<Vec<_>>().join(", ")
        };
        let values = each(&|column, it| match it.is_sensitive() || it.data_type.is_nested() {
            true => format!("nullif({} is not null, false) as p{column}", quote_name(&it.name)),
            false => format!("{} as p{column}", quote_name(&it.name)),
        });
        let delay = match object.time_column() {
            Some(_) => format!("cast(_ingested_at as bigint) - cast({} as bigint)", time_sql(object)),
            None => "cast(null as bigint)".to_owned(),
        };
        let (names, profiles) = (each(&|_, it| quote_text(&it.name)), each(&|column, _| format!("profile(p{column})")));
        let figures = "minimum maximum mean deviation lower_quartile median upper_quartile".split(' ');
        let figures: String = figures.map(|name| format!(", p['{name}'] as {name}")).collect();
        format!(
            "select {groups}, property, n as \"rows\", p['count'] as count{figures}, \
             1 - p['count'] / cast(n as double) as missing_share, p['outliers'] as outlier_share, \
             n / {}.0 as throughput, latency from (\
             select {groups}, n, latency, unnest([{names}]) as property, unnest(profiles) as p from (\
             select {groups}, count(*) as n, avg(delay) / 1e6 as latency, [{profiles}] as profiles from {} group by {groups}))",
            window_length(object) / 1_000_000,
            self.records(&format!(", {delay} as delay, {values}"), "true"),
        )
    }

    /// For each group: `n` records, alike in what is wrong with them, that each break a rule. `None` if none can.
    fn offences(&self) -> Option<String> {
        let (gate, groups) = (&self.snapshot.definition.gate, self.groups());
        let mut labelled = Vec::new();
        labelled.extend((self.snapshot.pending() > 0).then(|| ("fail", self.rejected(", _rules as alike"))));
        let has_warnings = gate.rules().any(|rule| rule.warns());
        labelled.extend(has_warnings.then(|| ("warn", self.records(", _warnings as alike", "_warnings is not null"))));
        // A rule that is not listed here is of validity, as are those that an earlier contract had.
        let others = || gate.rules().filter(|rule| rule.dimension != Dimension::Validity);
        let label = |rule: &weir_quality::RuleInfo| quote_text(&rule_label(rule.property.as_deref(), &rule.name));
        let is_among = |dimension: Dimension| {
            let labels: Vec<_> = others().filter(|rule| rule.dimension == dimension).map(label).collect();
            (!labels.is_empty()).then(|| format!(" when label in ({}) then '{}'", labels.join(", "), dimension.name()))
        };
        let dimension: String = Dimension::ALL.into_iter().filter_map(is_among).collect();
        let of_labels = labelled.into_iter().map(|(verdict, rows)| {
            format!(
                "select {groups}, '{verdict}' || alike as alike, n, \
                 case when label like '%: %' then regexp_replace(label, ': [^:]*$', '') end as property, \
                 regexp_replace(label, '^.*: ', '') as rule, case when false then ''{dimension} else 'validity' end as dimension, \
                 '{verdict}' as verdict from (select {groups}, alike, n, unnest(string_to_array(alike, '{LABEL_SEPARATOR}')) as label \
                 from (select {groups}, alike, count(*) as n from {rows} group by {groups}, alike))"
            )
        });
        let time = self
            .object()
            .time_column()
            .map(|column| quote_name(&flag_column_name(&self.object().properties[column].name)));
        let of_flags = time.filter(|_| self.flags.is_some()).map(|time| {
            let series = self.series_sql(flag_column_name);
            let columns = format!(
                ", concat({series}, cast({time} as bigint)) as alike, 1 as n, property, test as rule, dimension, 'warn' as verdict"
            );
            format!("select * from {}", self.select("flags", &time, &series, &columns, "flag <> 'unknown' and test <> 'silence'"))
        });
        let parts: Vec<_> = of_labels.chain(of_flags).collect();
        (!parts.is_empty()).then(|| format!("({})", parts.join(" union all ")))
    }

    pub fn results(&self) -> Option<String> {
        Some(format!(
            "select window_start, concat_ws(': ', property, rule) as label, property, rule, min(dimension) as dimension, \
             min(verdict) as verdict, sum(n) as violations from {} group by window_start, property, rule",
            self.offences()?
        ))
    }

    /// For each group, rows of `what` and `n`: its `accepted` and `rejected` records, and each dimension's bad cells.
    pub fn counts(&self, with_accepted: bool) -> Option<String> {
        let groups = self.groups();
        let counted =
            |what, rows| format!("select {groups}, '{what}' as what, count(*) as n from {rows} group by {groups}");
        let by_rows = Dimension::ALL.into_iter().filter(|it| is_by_rows(*it)).map(|it| quote_text(it.name()));
        let by_rows = format!("dimension in ({})", by_rows.collect::<Vec<_>>().join(", "));
        // A cell that breaks two rules of one dimension is still one bad cell, and a record that cannot be read has no good one.
        let bad = self.offences().map(|offences| {
            format!(
                "select {groups}, dimension as what, sum(n) as n from (select {groups}, dimension, \
                 max(n) * case when {by_rows} then 1 when count(property) < count(*) then {} else count(distinct property) end as n \
                 from {offences} group by {groups}, dimension, alike) group by {groups}, dimension",
                self.object().properties.len()
            )
        });
        let accepted = with_accepted.then(|| counted("accepted", self.records("", "true")));
        let rejected = (self.snapshot.pending() > 0).then(|| counted("rejected", self.rejected("")));
        Some([accepted, rejected, bad].into_iter().flatten().collect::<Vec<_>>().join(" union all "))
            .filter(|it| !it.is_empty())
    }

    pub fn series_scores(&self, plan: Option<&Plan>) -> String {
        let (gate, length) = (&self.snapshot.definition.gate, window_length(self.object()) / 1_000_000);
        let total = |what: &str| format!("coalesce(sum(n) filter (where what in ({what})), 0)");
        let rows = total("'accepted', 'rejected'");
        let score = |dimension: Dimension| {
            let is_measured = match dimension {
                _ if is_measured(dimension, gate, None) => "true".to_owned(),
                Dimension::Accuracy => format!("min(judged_from) < window_start + interval '{length} seconds'"),
                _ => is_measured(dimension, gate, plan).to_string(),
            };
            let (name, cells) = (dimension.name(), cells_per_row(dimension, &gate.object));
            let share = format!("{} / cast({rows} * {cells} as double)", total(&quote_text(name)));
            format!(", case when {is_measured} and {rows} > 0 then greatest(1 - {share}, 0) end as {name}")
        };
        format!(
            "select window_start, series, {rows} as \"rows\", {} as rejected{} from ({}) left join \
             (select series as known, min(judged_from) as judged_from from series_states group by 1) on series = known \
             group by window_start, series",
            total("'rejected'"),
            Dimension::ALL.map(score).concat(),
            self.counts(true).unwrap_or_default(),
        )
    }
}

#[async_trait]
impl Tables for Queries<'_> {
    fn names(&self) -> Vec<TableName> {
        ["records", "rejected", "flags", "series_states"]
            .map(|name| TableName { schema: None, name: name.to_owned() })
            .into()
    }

    async fn open(&self, table: &TableName) -> Result<Arc<dyn TableProvider>> {
        match (table.name.as_str(), &self.flags, &self.series_table) {
            ("records", ..) => self.snapshot.view(View::Current),
            ("rejected", ..) => self.snapshot.view(View::Quarantine),
            ("flags", Some(flags), _) => flags.view(View::Current),
            (_, _, Some(series)) => Ok(series.clone()),
            _ => Err(Error::internal(format!("there is no table {table}"))),
        }
    }
}

/// The tables that each stream has of its series over time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SeriesView {
    Scores,
    Profiles,
}

impl SeriesView {
    pub const ALL: [Self; 2] = [Self::Scores, Self::Profiles];

    pub fn schema(self) -> &'static str {
        ["scores", "profiles"][self as usize]
    }
}

pub async fn series_view(
    host: &dyn Host,
    view: SeriesView,
    snapshot: &Snapshot,
    observed: Option<Arc<Observed>>,
) -> Result<Arc<dyn TableProvider>> {
    let plan = observed.as_ref().and_then(|observed| observed.plan());
    let queries = Queries::of_series(host, snapshot, observed, None)?;
    let sql = if view == SeriesView::Scores { queries.series_scores(plan.as_deref()) } else { queries.profile() };
    Ok(host.sql().plan(&sql, &queries).await?.into_view())
}
