//! A pipeline from a template's form.

use std::sync::Arc;

use maud::{Markup, html};
use serde_json::Value;
use weir_contract::Type;
use weir_core::Result;
use weir_engine::Resource;
use weir_pipeline::template::{Kind, Parameter, Template};

use super::{changes, split, unknown_action};
use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::rows::{first_rows, grid};
use crate::live::visit::Visit;
use crate::live::widgets::*;

const PREVIEW_ROWS: usize = 20;

pub async fn list(visit: Arc<Visit>) -> Result<Reply> {
    let templates = visit.session.templates(visit.text("text"))?;
    let body = html! {
        form.actions {
            input type="search" name="text" value=(visit.text("text")) aria-label="Words" placeholder="What should it do? Try average, or export";
            button { "Search" }
        }
        @if templates.is_empty() { (empty("No template has all those words. Try fewer.")) }
        div.choices { @for it in templates.iter().map(|it| &it.template) {
            div.card { h2 { (named_link("template", &it.name)) } p { (prose(&it.description)) } small { (it.tags.join(" · ")) } }
        } }
    };
    Page::new("Templates", body)
        .with_lede(plain("Choose one, fill in its form, and see what it gives before you start it."))
        .reply()
}

pub async fn form(visit: Arc<Visit>) -> Result<Reply> {
    let template = visit.session.template(visit.text("template"))?.template;
    let (preview, error) = split(match visit.action() {
        // A stream was chosen, and the form comes back with its columns.
        None | Some("") => None,
        Some("preview") => Some(preview(&visit, &template).await),
        Some("start") => match start(&visit, &template).await {
            Ok(()) => return Reply::redirect(&links::pipeline(visit.text("name").trim())),
            Err(error) => Some(Err(error)),
        },
        Some(other) => Some(Err(unknown_action(other))),
    });
    let body = html! {
        form.card method="post" {
            (visit.secret_field())
            div.fields {
                label { "Name" input name="name" required value=(visit.text("name")); small { "Of the pipeline, and of the stream that it writes." } }
                @for (name, parameter) in &template.parameters { (field(&visit, &template, name, parameter)?) }
            }
            @if visit.may_edit() {
                div.actions { (action("preview", "Preview", false)) (action("start", "Start", true)) }
            } @else { small { "Starting a pipeline needs the role editor." } }
        }
        @if let Some(preview) = preview { (preview) }
    };
    Page::new(&template.name, body).with_lede(prose(&template.description)).with_error(error).reply()
}

fn field_name(parameter: &str) -> String {
    format!("p.{parameter}")
}

/// Values are written as JSON, which YAML reads as they are, so none can add a field to the file.
fn file(visit: &Visit, template: &Template) -> Resource {
    let line = |(name, parameter): (&String, &Parameter)| {
        let given: Vec<_> = visit.all(&field_name(name)).into_iter().filter(|it| !it.trim().is_empty()).collect();
        let value = match (parameter.kind, *given.first()?) {
            (Kind::Columns, only) if parameter.of.is_empty() => only.split(',').map(str::trim).collect(),
            (Kind::Columns, _) => given.into(),
            (Kind::Fields, all) => {
                let pairs = all.split(',').map(|pair| pair.split_once(':').unwrap_or((pair, "string")));
                pairs.map(|(name, kind)| (name.trim(), kind.trim())).collect()
            }
            (_, only) => Value::from(only),
        };
        Some(format!("  {name}: {value}\n"))
    };
    let (name, parameters) =
        (visit.text("name").trim(), template.parameters.iter().filter_map(line).collect::<String>());
    let [quoted_name, template] = [name, &template.name].map(Value::from);
    Resource {
        name: format!("pipelines/{name}.yaml"),
        text: format!("kind: Pipeline\nname: {quoted_name}\ntemplate: {template}\nparameters:\n{parameters}"),
        variables: Default::default(),
    }
}

async fn start(visit: &Visit, template: &Template) -> Result<()> {
    let files = vec![file(visit, template)];
    changes::require_new(&visit.session.plan(files.clone()).await?)?;
    visit.session.apply(files).await.map(drop)
}

async fn preview(visit: &Visit, template: &Template) -> Result<Markup> {
    let (session, file) = (&visit.session, file(visit, template));
    let plan = session.plan(vec![file.clone()]).await?;
    changes::require_new(&plan)?;
    let rows = match session.pipeline_query(visit.text("name").trim(), &file.text)? {
        Some(sql) => grid(&first_rows(session, &format!("{sql} limit {PREVIEW_ROWS}"), PREVIEW_ROWS).await?.0),
        None => empty("This pipeline waits for time to pass or for a service, so it has no rows until it starts."),
    };
    Ok(html! {
        (card("Some of the rows that it would write", rows))
        div.halves { div.notice.stack { (changes::told(&plan, true)) } (card(&file.name, html! { pre { (file.text) } })) }
    })
}

/// One that is left blank may default to another parameter.
fn chosen_stream<'a>(visit: &'a Visit, template: &'a Template, parameter: &str) -> Option<&'a str> {
    visit.given(&field_name(parameter)).or_else(|| {
        let default = template.parameters.get(parameter)?.default.as_ref()?.as_str()?;
        let earlier = default.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        earlier.map_or(Some(default), |earlier| visit.given(&field_name(earlier)))
    })
}

/// What there is to choose from, for a parameter that names something.
fn choices(visit: &Visit, template: &Template, parameter: &Parameter) -> Result<Option<Vec<String>>> {
    let session = &visit.session;
    Ok(Some(match (parameter.kind, parameter.of.first()) {
        (Kind::Enum, _) => parameter.values.clone(),
        (Kind::Stream, _) => session.streams()?.into_iter().map(|it| it.name).collect(),
        (Kind::Connector, _) => {
            session.connectors()?.into_iter().filter(|it| it.source.is_none()).map(|it| it.name).collect()
        }
        (Kind::Column | Kind::Columns, Some(stream)) => {
            let definition = chosen_stream(visit, template, stream).and_then(|name| session.definition(name).ok());
            let properties = definition.iter().flat_map(|it| &it.gate.object.properties);
            properties.filter(|it| it.data_type != Type::Binary).map(|it| it.name.clone()).collect()
        }
        _ => return Ok(None),
    }))
}

fn field(visit: &Visit, template: &Template, name: &str, parameter: &Parameter) -> Result<Markup> {
    let (field, choices) = (field_name(name), choices(visit, template, parameter)?);
    let spelling = |value: &Value| {
        value.as_str().map_or_else(|| value.to_string().replace(['"', '{', '}', '[', ']'], ""), str::to_owned)
    };
    let default = parameter.default.as_ref().map(|it| spelling(it).replace("${", "as ").replace('}', ""));
    let blank = default.or(parameter
        .example
        .as_ref()
        .filter(|_| choices.is_none())
        .map(|it| format!("such as {}", spelling(it))));
    let title = html! { span { (name.replace('_', " ")) @if !parameter.is_required() { small { " optional" } } } };
    let help = html! { small { (prose(&parameter.description)) } };
    Ok(html! {
        @match (parameter.kind, choices) {
            (Kind::Columns, Some(columns)) => fieldset {
                legend { (title) }
                @if columns.is_empty() { small { i { "Choose a stream first." } } }
                @for column in &columns {
                    label.check { input type="checkbox" name=(field) value=(column) checked[visit.all(&field).contains(&column.as_str())]; (column) }
                }
                (help)
            },
            (kind, Some(choices)) => label {
                (title)
                select name=(field) data-submits[kind == Kind::Stream && visit.may_edit()] {
                    option value="" { (blank.unwrap_or_default()) }
                    (options(choices, visit.text(&field)))
                }
                (help)
            },
            (_, None) => label { (title) input name=(field) value=(visit.text(&field)) placeholder=[blank]; (help) },
        }
    })
}
