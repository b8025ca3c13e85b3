//! The templates that a tenant can use, and the pipelines that its files make of them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_contract::yaml;
use weir_core::{Error, Result};
use weir_pipeline::template::{Library, Template, Usage};
use weir_pipeline::{Known, Spec};
use weir_sql::quote_name;

use crate::declared::{Declared, Kind, faulty};
use crate::{Role, Session};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TemplateInfo {
    #[serde(flatten)]
    pub template: Template,
    /// The tenant's file that declares it. A built-in template has none.
    pub file: Option<String>,
    /// A pipeline's file that uses it.
    pub example: String,
}

impl Declared {
    pub fn library(&self) -> Result<Library> {
        let mut library = Library::built_in().clone();
        for record in self.of_kind(Kind::Template) {
            library.add(Template::parse(&record.text).map_err(|error| faulty(&record.file, error))?);
        }
        Ok(library)
    }

    /// Why a pipeline's file could not be planned, in terms of its parameters, if one of them names what is not there.
    pub fn wrong_parameter(&self, text: &str, known: &Known) -> Option<Error> {
        let (usage, library) = (Usage::parse(text).ok()??, self.library().ok()?);
        library.get(&usage.template).ok()?.check_names(&usage, known).err()
    }

    /// The pipelines that one file stands for.
    pub fn specs_in(&self, text: &str, library: &Library) -> Result<Vec<Spec>> {
        let Some(usage) = Usage::parse(text)? else { return Ok(vec![Spec::parse(text)?]) };
        let template = library.get(&usage.template)?;
        template.check_connectors(&usage, |name| {
            let connector = self.of_kind(Kind::Connector).find(|it| it.name == name)?;
            yaml::parse(&connector.text).ok()?.get_text("type").map(str::to_owned)
        })?;
        template.expand(&usage)
    }

    fn template_info(&self, template: &Template) -> TemplateInfo {
        let file = self.of_kind(Kind::Template).find(|it| it.name == template.name).map(|it| it.file.clone());
        TemplateInfo { template: template.clone(), file, example: template.example() }
    }
}

impl Session {
    /// Those that have all the words, the best match first.
    pub fn templates(&self, words: &str) -> Result<Vec<TemplateInfo>> {
        self.require(Role::Viewer)?;
        let declared = self.tenant.declared.read().clone();
        Ok(declared.library()?.search(words).into_iter().map(|it| declared.template_info(it)).collect())
    }

    pub fn template(&self, name: &str) -> Result<TemplateInfo> {
        self.require(Role::Viewer)?;
        let declared = self.tenant.declared.read().clone();
        Ok(declared.template_info(declared.library()?.get(name)?))
    }

    /// One query that gives what a pipeline's file would write, unless that takes more than SQL.
    pub fn pipeline_query(&self, name: &str, text: &str) -> Result<Option<String>> {
        self.require(Role::Viewer)?;
        let declared = self.tenant.declared.read().clone();
        let specs = declared.specs_in(text, &declared.library()?)?;
        // Only a running pipeline adds `_final` to its rows.
        if specs.len() > 1 && specs.iter().flat_map(|spec| &spec.sql).any(|sql| sql.contains("_final")) {
            return Ok(None);
        }
        let stage = |spec: &Spec| Some(format!("{} as (\n{}\n)", quote_name(spec.stream()), spec.sql.as_ref()?));
        let ordered = weir_pipeline::in_order(&Vec::from_iter(&specs), &self.known())?;
        let stages: Option<Vec<_>> = ordered.into_iter().map(stage).collect();
        let last = specs.iter().find(|spec| spec.name == name);
        Ok(stages
            .zip(last)
            .map(|(stages, last)| format!("with {} select * from {}", stages.join(", "), quote_name(last.stream()))))
    }

    pub async fn delete_template(&self, name: &str) -> Result<()> {
        self.require(Role::Editor)?;
        if self.template(name)?.file.is_none() {
            return Err(Error::invalid(format!("`{name}` is built in, and cannot be deleted")));
        }
        self.delete_resource(Kind::Template, name)
            .await
            .map_err(|error| Error { hint: None, ..error.within(format_args!("`{name}` is kept, since without it")) })
    }
}
