//! A stream's contract in plain words, its versions, and amending it.

use std::sync::Arc;

use maud::{Markup, html};
use weir_contract::{Bound, Check, Contract, Literal, Mode, Object, Property, Rule, Severity};
use weir_core::{Error, ErrorKind, Result, text};
use weir_engine::Resource;
use weir_sql::quote_text;

use super::stream::stream_page;
use super::{changes, split, unknown_action};
use crate::live::frame::Reply;
use crate::live::links;
use crate::live::rows::{Row, select};
use crate::live::shelf::fingerprint;
use crate::live::visit::Visit;
use crate::live::widgets::*;

const MOST_VERSIONS: usize = 10;

fn revision_of(text: &str) -> String {
    hex::encode(fingerprint(text))
}

pub async fn contract(visit: Arc<Visit>) -> Result<Reply> {
    let (session, name) = (&visit.session, visit.text("stream"));
    let current = Resource::of(&session.definition(name)?.contract);
    let amended = vec![current.clone().amended(visit.text("text"))];
    let is_stale = visit.given("base").is_some_and(|base| base != revision_of(&current.text));
    let (outcome, error) = split(match visit.action() {
        None => None,
        Some(_) if is_stale => {
            Some(Err(Error::new(ErrorKind::Conflict, "the contract has changed since you opened it")
                .hint("see Versions below; sending your text again replaces that change")))
        }
        Some("plan") => Some(session.plan(amended).await.map(|it| changes::told(&it, true))),
        Some("apply") => Some(session.apply(amended).await.map(|it| {
            html! {
                (changes::told(&it, false))
                p { "Next, " a href=(links::of_stream("quarantine", name)) { "replay the quarantine" } ", and put the "
                    a href=(links::to("files", &[])) { "amended file" } " in your project." }
            }
        })),
        Some(other) => Some(Err(unknown_action(other))),
    });
    let definition = session.definition(name)?;
    let revisions = format!(
        "select version, applied_at, text from system.contracts where id = {} order by applied_at desc limit {}",
        quote_text(&definition.contract.id),
        MOST_VERSIONS + 1
    );
    let revisions = select(session, revisions).await?;
    let may_amend = visit.may_edit() && !definition.contract.id.starts_with(weir_pipeline::DERIVED);
    let source = html! {
        details.card open[visit.action().is_some() || visit.given("amend").is_some()] {
            summary { @if may_amend { "Amend " } (current.name) }
            @if may_amend {
                form.stack method="post" {
                    (visit.secret_field())
                    input type="hidden" name="base" value=(revision_of(&definition.contract.document.text));
                    textarea name="text" rows="24" spellcheck="false" aria-label="The contract" {
                        (visit.action().map_or(current.text.as_str(), |_| visit.text("text")))
                    }
                    div.actions { (action("plan", "Preview", false)) (action("apply", "Apply", true)) }
                }
            } @else { pre { (current.text) } }
        }
    };
    let body = html! {
        @if let Some(outcome) = outcome { div.notice.stack role="status" { (outcome) } }
        (source)
        (card("What a record must be", in_words(&definition.gate.object)))
        (card("Versions", versions(&revisions, &current)))
    };
    stream_page(&visit, &definition, body).with_error(error).reply()
}

pub fn in_words(object: &Object) -> Markup {
    let (settings, key) = (&object.settings, object.key_names().join(" and "));
    let rules_of = |path: Option<&str>| {
        let own: Vec<_> = object.rules.iter().filter(|rule| rule.property.as_deref() == path).collect();
        own.into_iter().map(worded).collect::<Vec<_>>()
    };
    let row = |(path, property): (String, &Property)| {
        html! {
            td { code { (path) } @if let Some(description) = &property.description { div.muted { (description) } } }
            td { (property.data_type) @if let Some(unit) = &property.unit { " in " (unit) } }
            td { (prose(&[demands(property), rules_of(Some(&path))].concat().join("; "))) }
        }
    };
    html! {
        p {
            @if key.is_empty() { "Records have no key, so none counts as a repeat. " }
            @else if settings.mode == Mode::Upsert { "The newest record for each " b { (key) } " wins. " }
            @else { "There is one record for each " b { (key) } ". " }
            @if let Some(every) = settings.every { "Each series sends one every " (length(every.as_secs())) ". " }
            @if settings.strict { "A record with other columns is rejected. " } @else { "Other columns are kept aside. " }
            @if let Some(period) = &settings.retention { "Records are deleted after " (period) "." } @else { "Nothing is deleted." }
        }
        (table(head("Property|Type|Rules"), object.paths().into_iter().map(row), "It has no properties."))
        @for rule in rules_of(None) { p { "Of the whole stream: " (prose(&rule)) } }
    }
}

fn choices(values: &[Literal]) -> String {
    format!("one of {}", text::listed(&Vec::from_iter(values.iter().map(|it| format!("`{}`", it.text))), 20))
}

fn bounds(minimum: &Option<Bound>, maximum: &Option<Bound>) -> Vec<String> {
    let worded =
        |bound: &Bound, words: [&str; 2]| format!("{} {}", words[usize::from(bound.exclusive)], bound.value.text);
    let least = minimum.iter().map(|it| worded(it, ["at least", "above"]));
    least.chain(maximum.iter().map(|it| worded(it, ["at most", "below"]))).collect()
}

fn demands(property @ Property { limits, .. }: &Property) -> Vec<String> {
    let others = [
        property.unique.then(|| "never repeated".to_owned()),
        limits.allowed.as_deref().map(choices),
        limits.multiple_of.as_ref().map(|it| format!("a multiple of {}", it.text)),
        limits.min_size.map(|size| format!("no shorter than {size}")),
        limits.max_size.map(|size| format!("no longer than {size}")),
        limits.pattern.as_ref().map(|it| format!("matches `{}`", it.as_str())),
        limits.format.as_ref().map(|it| format!("in the format {}", it.text)),
        property.context.as_ref().map(|it| format!("copied from its entity's `{it}`")),
    ];
    let presence = if property.required { "required" } else { "optional" }.to_owned();
    [presence].into_iter().chain(bounds(&limits.minimum, &limits.maximum)).chain(others.into_iter().flatten()).collect()
}

fn worded(rule: &Rule) -> String {
    let is_absolute = rule.threshold.allows_none() && rule.filter.is_none();
    let words = match &rule.check {
        _ if let Some(description) = &rule.description => description.clone(),
        Check::InvalidValues { valid: Some(valid), pattern: None } if is_absolute => choices(valid),
        Check::Range { minimum, maximum } if is_absolute => bounds(minimum, maximum).join(" and "),
        Check::Expression(condition) if is_absolute => format!("`{}`", condition.text),
        Check::ForeignKey { to, .. } => format!("found in `{}`", to.object),
        Check::Freshness(age) => format!("the newest is at most {} old", length(age.as_secs())),
        Check::Sensor(_) => return format!("tested for `{}`", rule.label),
        Check::Unchecked(why) => return format!("`{}` is not checked: {why}", rule.label),
        _ => format!("`{}` must be {}", rule.label, rule.threshold),
    };
    if rule.severity == Severity::Warning { format!("{words} (a warning only)") } else { words }
}

/// `revisions` have the newest first.
fn versions(revisions: &[Row], current: &Resource) -> Markup {
    let read = |it: &Row| Resource { text: it.text("text"), ..current.clone() }.compile().ok().map(|it| it.contract);
    let contracts: Vec<Option<Arc<Contract>>> = tokio::task::block_in_place(|| revisions.iter().map(read).collect());
    let row = |(index, revision): (usize, &Row)| {
        html! {
            td { b { (revision.text("version")) } }
            td { (ago(revision.time("applied_at"))) }
            td {
                @match (contracts.get(index + 1), &contracts[index]) {
                    (None, _) => span.muted { "The first version" },
                    (Some(Some(old)), Some(new)) => {
                        @let differences = weir_contract::diff(old, new);
                        @if differences.is_empty() { span.muted { "No rule changed" } }
                        @for it in differences { div { (changes::difference(it.property.as_deref(), &it.description, it.is_breaking())) } }
                    },
                    _ => span.muted { "It cannot be compared with the one before" },
                }
            }
        }
    };
    table(
        head("Version|Applied|What changed"),
        revisions.iter().enumerate().take(MOST_VERSIONS).map(row),
        "None is stored.",
    )
}
