//! From a file to a stream: draft its contract, show what that would reject, and load it.

use std::sync::Arc;

use maud::{Markup, html};
use weir_core::text::counted;
use weir_core::{Context, Error, ErrorKind, Result};
use weir_engine::{Resource, Role};
use weir_format::{Format, Input, Source, SourceOptions};
use weir_quality::check::{DataInput, Dataset, Report, RowFiles, check};
use weir_quality::{Compiled, Gate};
use weir_stream::Push;

use super::{changes, contract, split};
use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::visit::{Upload, Visit};
use crate::live::widgets::*;
use crate::wording;

pub fn invitation(visit: &Visit, title: &str) -> Page {
    let body = html! {
        @if visit.may_edit() {
            form.card method="post" action=(links::to("new-stream", &[])) enctype="multipart/form-data" {
                (visit.secret_field())
                label {
                    "Drop a file here"
                    input.drop type="file" name="file" required data-submits;
                    small { "CSV, JSON, JSON Lines or Parquet, up to 16 MiB. Nothing is stored until you say so." }
                }
                noscript { button.primary { "Draft a contract" } }
            }
        } @else { div.card { (empty("There are no streams yet. An editor can make one from a file.")) } }
        (card("Or in a terminal", html! { pre { "weir infer readings.csv > readings.odcs.yaml\nweir apply .\nweir push readings readings.csv" } }))
    };
    Page::new(title, body).with_lede(plain(
        "Weir drafts a contract from your data, shows what it would reject, and makes a stream that holds to it.",
    ))
}

pub async fn new_stream(visit: Arc<Visit>) -> Result<Reply> {
    visit.session.require(Role::Editor)?;
    let (page, error) = split(match visit.action() {
        Some(action) => Some(review(&visit, action).await),
        None => None,
    });
    page.map_or_else(|| invitation(&visit, "New stream").with_error(error).reply(), Ok)
}

fn format_of(upload: &Upload) -> Result<Format> {
    match Format::of_file(&upload.name) {
        (None, None) => Ok(Format::Csv),
        (Some(format @ (Format::Csv | Format::Json | Format::JsonLines | Format::Parquet)), None) => Ok(format),
        _ => Err(Error::new(ErrorKind::UnsupportedFormat, format!("{} cannot be loaded here", upload.name))
            .hint("`weir infer` and `weir push` read workbooks and compressed files")),
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context("reading the file")?
}

/// The contract's text, and what it assumes.
fn draft(upload: Upload) -> Result<(String, Vec<String>)> {
    let format = format_of(&upload)?;
    let data =
        weir_infer::Data { name: upload.name, format, open: Box::new(move || Ok(Input::Memory(upload.bytes.clone()))) };
    let draft = weir_infer::infer(&[data], &weir_infer::Options::default())?;
    Ok((draft.to_yaml(), draft.notes))
}

/// A contract that has been tried on the file.
struct Tried {
    file: Resource,
    gate: Arc<Gate>,
    report: Report,
}

fn try_on(upload: Upload, text: String) -> Result<Tried> {
    let file = Resource { name: "the contract".to_owned(), text, variables: Default::default() };
    let Compiled { gates, .. } = file.compile()?;
    let [gate] = <[_; 1]>::try_from(gates).map_err(|_| Error::invalid("the contract must have one schema object"))?;
    let options = SourceOptions {
        most_expanded_bytes: weir_core::limits::BODY_BYTES as u64,
        ..SourceOptions::new(format_of(&upload)?)
    };
    let input = DataInput {
        name: upload.name,
        open: Box::new(move |decoder| Source::open(Input::Memory(upload.bytes.clone()), &options, decoder)),
    };
    let report =
        check(&[Dataset { gate: gate.clone(), inputs: vec![input], foreign_file: None }], &mut RowFiles::default())?;
    Ok(Tried { file: Resource { name: format!("contracts/{}.odcs.yaml", gate.object.name), ..file }, gate, report })
}

async fn create(visit: &Visit, upload: Upload, Tried { file, gate, .. }: &Tried) -> Result<Reply> {
    let (session, stream) = (&visit.session, &gate.object.name);
    let renaming = |error: Error| error.hint("give the contract another `id`, and its schema object another `name`");
    changes::require_new(&session.plan(vec![file.clone()]).await?).map_err(renaming)?;
    session.apply(vec![file.clone()]).await?;
    let push = Push { source: Some(upload.name.clone()), ..Push::new(upload.bytes.clone(), format_of(&upload)?) };
    session
        .push(stream, &push)
        .await
        .map_err(|error| error.within("the stream is made, but the file is not loaded"))?;
    visit.console.uploads_of(session.tenant_name()).take(visit.text("upload"));
    Reply::redirect(&links::of_stream("stream", stream))
}

async fn review(visit: &Visit, pressed: &str) -> Result<Reply> {
    let uploads = visit.console.uploads_of(visit.session.tenant_name());
    let (key, upload, (text, notes)) = match visit.upload.clone() {
        Some(upload) => {
            let own = upload.clone();
            let drafted = blocking(|| draft(own)).await?;
            (uploads.put(upload.clone()), upload, drafted)
        }
        None => {
            let upload = uploads
                .get(visit.text("upload"))
                .ok_or_else(|| Error::invalid("the file is not held any more").hint("choose it again"))?;
            (visit.text("upload").to_owned(), upload, (visit.text("text").replace("\r\n", "\n"), Vec::new()))
        }
    };
    let (own_upload, own_text) = (upload.clone(), text.clone());
    let (tried, mut error) = split(Some(blocking(|| try_on(own_upload, own_text)).await));
    if let Some(tried) = tried.as_ref().filter(|_| pressed == "create") {
        match create(visit, upload.clone(), tried).await {
            Ok(reply) => return Ok(reply),
            Err(refusal) => error = Some(refusal),
        }
    }
    let body = html! {
        div.halves {
            div.stack {
                @if let Some(Tried { gate, report, .. }) = &tried {
                    (card("What it would reject", findings(report)))
                    (card("What a record must be", contract::in_words(&gate.object)))
                }
                @if !notes.is_empty() { (card("What Weir assumed", html! { ul { @for note in &notes { li { (prose(note)) } } } })) }
            }
            form.card method="post" {
                (visit.secret_field())
                input type="hidden" name="upload" value=(key);
                div.actions.spread {
                    h2 { "The contract" }
                    div.actions { (action("check", "Check again", false)) (action("create", "Make the stream", true)) }
                }
                textarea name="text" rows="34" spellcheck="false" aria-label="The contract" { (text) }
            }
        }
    };
    Page::new(format!("A stream from {}", upload.name), body)
        .with_lede(plain("Change the contract if it is wrong. Rejected rows are not lost: they wait in quarantine."))
        .with_error(error)
        .reply()
}

fn findings(report: &Report) -> Markup {
    html! {
        p role="status" {
            b { (counted(report.accepted, "row")) } " would be accepted and " b { (report.quarantined) } " quarantined."
            @if report.duplicates > 0 { " " (counted(report.duplicates, "exact repeat")) " would be dropped." }
        }
        @for rule in wording::problems(report) {
            div.notice.caution {
                code { (wording::place(report, rule)) } (prose(&wording::after_place(rule)))
                @for sample in rule.samples.iter().take(3) { div.muted { (prose(&wording::example(rule, sample))) } }
            }
        }
    }
}
