//! What applying files has done, or would do.

use maud::{Markup, html};
use weir_core::text::{counted, grouped};
use weir_core::{Error, ErrorKind, Result};
use weir_engine::{Action, Applied};

use crate::live::widgets::{causes, prose};

pub fn difference(property: Option<&str>, description: &str, is_breaking: bool) -> Markup {
    html! {
        @if let Some(property) = property { code { (property) } ": " }
        (prose(description))
        @if is_breaking { " " span.badge.bad { "breaking" } }
    }
}

pub fn told(applied: &Applied, is_plan: bool) -> Markup {
    html! {
        b { @if is_plan { "Nothing has been changed yet. This is what would happen:" } @else { "Applied." } }
        @for stream in applied.streams.iter().filter(|it| it.action != Action::Unchanged) {
            div {
                "The stream " code { (stream.stream) }
                @if stream.action == Action::Create { " is made." } @else { " follows version " (stream.version) "." }
                ul { @for it in &stream.changes {
                    li { (difference(it.property.as_deref(), &it.description, it.breaks_consumers || it.breaks_producers)) }
                } }
                @if let Some(trial) = &stream.trial {
                    "A replay would release " (grouped(trial.would_release)) " of " (counted(trial.pending, "record")) " in quarantine. "
                    "Of " (counted(trial.rows, "stored row")) ", it would have rejected " (grouped(trial.would_reject)) "."
                    (causes(&trial.causes))
                }
                @if let Some(refusal) = &stream.refusal { p { span.badge.bad { "refused" } " " (prose(refusal)) } }
            }
        }
        @for it in &applied.broken { p { span.badge.bad { "refused" } " The pipeline " code { (it.pipeline) } ": " (prose(&it.message)) } }
        @for join in &applied.forecasts { p { code { (join.pipeline) } " joins these, before any filter:" } (super::forecast::shown(&join.forecast)) }
        @for notice in &applied.notices { p.muted { (prose(notice)) } }
    }
}

/// A form that makes something must not replace what has the same name.
pub fn require_new(plan: &Applied) -> Result<()> {
    let streams = plan.streams.iter().map(|it| (it.action, &it.stream));
    let mut all = streams.chain(plan.resources.iter().map(|it| (it.action, &it.name)));
    if let Some((_, name)) = all.find(|(action, _)| *action != Action::Create) {
        return Err(Error::new(ErrorKind::Conflict, format!("`{name}` exists already")).hint("choose another name"));
    }
    match plan.broken.first() {
        Some(refusal) => Err(Error { hint: refusal.hint.clone(), ..Error::invalid(&refusal.message) }),
        None => Ok(()),
    }
}
