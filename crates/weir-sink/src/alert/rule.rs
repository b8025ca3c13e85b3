//! An alert fitted to a stream's columns.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Schema;
use weir_contract::{Mode, Object};
use weir_core::{Error, Result, text};
use weir_format::{Renderer, arrow_field};
use weir_sql::Condition;

use super::Episode;
use super::tracker::{Decider, Row};
use crate::follower::Changes;
use crate::template::{self, Template};
use crate::{Alert, Span, records};

const FINAL: &str = "_final";

#[derive(Clone)]
pub(super) struct Rule {
    pipeline: String,
    object: Arc<Object>,
    when: Option<Arc<Condition>>,
    by: Vec<String>,
    title: Option<Template>,
    message: Option<Template>,
    connectors: String,
    within_micros: i64,
    pub decider: Decider,
    /// Each row is an episode of its own, so one of history could never be announced.
    pub is_per_row: bool,
}

/// Refuses an alert that does not fit the stream.
pub fn check_alert(alert: &Alert, object: &Object) -> Result<()> {
    Rule::new("", alert, object).map(drop)
}

/// As in SQL, a name matches whatever its case.
pub(crate) fn column_named(object: &Object, written: &str) -> Result<String> {
    let names = || object.properties.iter().map(|property| property.name.as_str());
    let found = names().find(|name| *name == written).or_else(|| names().find(|it| it.eq_ignore_ascii_case(written)));
    found.map(str::to_owned).ok_or_else(|| {
        Error::invalid(format!("`{}` has no column `{written}`", object.name)).hint(text::suggest(written, names()))
    })
}

impl Rule {
    pub fn new(pipeline: &str, alert: &Alert, object: &Object) -> Result<Self> {
        let column = |written: &str| column_named(object, written);
        let schema = Arc::new(Schema::new(object.properties.iter().map(arrow_field).collect::<Vec<_>>()));
        let when =
            alert.when.as_ref().map(|sql| Condition::new(sql, &schema).map_err(|it| it.within("when"))).transpose()?;
        let (key, settings) = (object.key_names().into_iter().map(str::to_owned), &object.settings);
        let by: Vec<_> = match (&alert.by, &when) {
            (Some(by), _) => by.iter().map(|name| column(name).map_err(|it| it.within("by"))).collect::<Result<_>>()?,
            (None, Some(_)) if !settings.series.is_empty() => settings.series.clone(),
            (None, Some(_)) => key.filter(|name| Some(name.as_str()) != object.event_time()).collect(),
            (None, None) if object.key.is_empty() => vec!["_partition".to_owned(), "_offset".to_owned()],
            (None, None) => key.collect(),
        };
        if alert.within.is_some() && object.event_time().is_none() {
            return Err(Error::invalid(format!("within: `{}` has no event time", object.name)));
        }
        let template = |field: &str, text: &Option<String>| {
            text.as_ref().map(|text| Template::new(text, column).map_err(|error| error.within(field))).transpose()
        };
        let has_whole_key =
            !object.key.is_empty() && object.key_names().iter().all(|name| by.iter().any(|it| it == name));
        let decider = match when {
            None => Decider::Any,
            Some(_) if has_whole_key && settings.mode == Mode::Append => Decider::Only,
            Some(_) => Decider::Newest,
        };
        Ok(Self {
            pipeline: pipeline.to_owned(),
            title: template("title", &alert.title)?,
            message: template("message", &alert.message)?,
            connectors: alert.to.join(","),
            within_micros: alert.within.and_then(|Span(within)| within.as_micros().try_into().ok()).unwrap_or(i64::MAX),
            is_per_row: decider == Decider::Only || (when.is_none() && alert.by.is_none()),
            object: Arc::new(object.clone()),
            when: when.map(Arc::new),
            by,
            decider,
        })
    }

    pub fn fits(&self, object: &Object) -> bool {
        *self.object == *object
    }

    /// What a tracker's state depends on, beside the alert and the stream's rows.
    pub fn identity(&self) -> String {
        format!("{:?} {:?} {:?}", self.decider, self.by, self.object.event_time())
    }

    pub fn is_timely(&self, row: &Row) -> bool {
        row.time.is_none_or(|time| row.stored_at.saturating_sub(time) <= self.within_micros)
    }

    pub fn each_row(&self, changes: &Changes, mut visit: impl FnMut(usize, &Row)) -> Result<()> {
        if changes.len() == 0 {
            return Ok(());
        }
        let declared = changes.columns(self.object.properties.iter().map(|property| &property.name))?;
        // A condition that cannot be worked out must not pass for an all-clear.
        let meets = self.when.as_ref().map(|when| when.evaluate_each(&declared, true)).transpose()?;
        let finals = declared.column_by_name(FINAL).and_then(|column| column.as_boolean_opt());
        // Or the open window, which is always the newest, would hide every final one.
        let waits_for_final = self.when.as_ref().is_some_and(|when| when.columns().contains(&FINAL));
        let times = self.object.event_time().map(|name| changes.micros(name)).transpose()?;
        let (stored_at, superseded, by) =
            (changes.micros("_ingested_at")?, changes.superseded(), changes.columns(&self.by)?);
        let (renderer, mut series) = (Renderer::of_rows(&by)?, String::new());
        for (at, op) in changes.ops().into_iter().enumerate().filter(|(_, op)| *op != "stale") {
            series.clear();
            renderer.write_json(at, &mut series);
            let is_final = finals.map(|finals| finals.is_valid(at) && finals.value(at));
            let meets = meets.as_ref().is_none_or(|meets| meets.is_valid(at) && meets.value(at));
            let row = Row {
                position: changes.positions[at],
                supersedes: superseded[at],
                is_deletion: op == "delete",
                series: &series,
                time: times.as_ref().filter(|times| times.is_valid(at)).map(|times| times.value(at)),
                stored_at: stored_at.value(at),
                meets: (!waits_for_final || is_final != Some(false)).then_some(meets),
                is_final,
            };
            visit(at, &row);
        }
        Ok(())
    }

    /// The episode as it is announced because of this row.
    pub fn told(&self, episode: Episode, changes: &Changes, row: usize) -> Result<Episode> {
        let (declared, value) = (changes.declared()?, |name: &String| template::value(&changes.rows, name, row));
        let title = match &self.title {
            Some(title) => title.fill(&declared, row)?,
            None if self.by.iter().all(|name| name.starts_with('_')) => self.pipeline.clone(),
            None => format!("{}: {}", self.pipeline, self.by.iter().map(value).collect::<Result<Vec<_>>>()?.join(", ")),
        };
        let line = |name: &String| Ok(format!("{name}: {}", text::printable(&value(name)?)));
        let message = match &self.message {
            Some(message) => message.fill(&declared, row)?,
            None => self.object.properties.iter().map(|it| line(&it.name)).collect::<Result<Vec<_>>>()?.join("\n"),
        };
        Ok(Episode {
            notified: true,
            title: Some(title),
            message: Some(message),
            record: Some(Renderer::of_rows(&declared)?.json(row)),
            connectors: Some(self.connectors.clone()),
            fired_at: Some(records::now()),
            ..episode
        })
    }
}
