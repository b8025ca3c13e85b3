use clap::Args;
use reqwest::Method;
use weir_core::{Error, ErrorKind, Result};
use weir_engine::TemplateInfo;

use super::Status;
use crate::client::{self, Connection};
use crate::terminal::{self, Output};

/// Search the templates that pipelines can be made from, or show one
#[derive(Args)]
#[command(
    after_help = "Example:\n  weir templates\n  weir templates window\n  weir templates rollup > pipelines/rollup.yaml"
)]
pub struct Templates {
    /// Words to look for. A template's name shows it as a pipeline's file, with its parameters explained
    words: Vec<String>,
    /// Remove this template of the tenant's own
    #[arg(long, value_name = "NAME", conflicts_with = "words")]
    delete: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Templates {
    pub fn run(self) -> Result<Status> {
        let (client, words) = (self.connection.open()?, self.words.join(" "));
        if let Some(name) = &self.delete {
            client.send(client.request(Method::DELETE, &["templates", name]))?;
            terminal::note(&format!("Deleted {name}. Remove its file too, or the next apply brings it back."));
            return Ok(Status::Passed);
        }
        let request = client.request(Method::GET, &["templates"]).query(&[("q", &words)]);
        let found: Vec<TemplateInfo> = client::json(client.send(request)?)?;
        match found.iter().find(|it| it.template.name == words) {
            Some(one) => self.output.show(&[one], || description(one))?,
            None if found.is_empty() => {
                let error = Error::new(ErrorKind::NotFound, format!("no template has the words `{words}`"));
                return Err(error.hint("`weir templates` lists them all"));
            }
            None => self.output.show(&found, || listing(&found))?,
        }
        Ok(Status::Passed)
    }
}

fn listing(found: &[TemplateInfo]) -> Vec<String> {
    let width = found.iter().map(|it| it.template.name.chars().count()).max().unwrap_or_default();
    let line = |TemplateInfo { template, .. }: &TemplateInfo| {
        let first_sentence = template.description.trim().split_inclusive(". ").next().unwrap_or_default();
        format!("{:width$}  {}", template.name, first_sentence.trim_end())
    };
    found.iter().map(line).collect()
}

/// The example, under comments that explain it, so that it can be saved as it is.
fn description(TemplateInfo { template, file, example }: &TemplateInfo) -> Vec<String> {
    let mut about = vec![format!("{} ({})", template.name, file.as_deref().unwrap_or("built in"))];
    about.extend(template.description.trim().lines().flat_map(|line| line.split_inclusive(". ")).map(str::to_owned));
    about.push(String::new());
    let width = template.parameters.keys().map(String::len).max().unwrap_or_default();
    for (name, parameter) in &template.parameters {
        about.push(format!("  {name:width$}  ({}) {}", parameter.summary(), parameter.description.trim()));
    }
    let comments = about.iter().map(|line| format!("# {line}").trim_end().to_owned());
    comments.chain(example.lines().map(str::to_owned)).collect()
}
