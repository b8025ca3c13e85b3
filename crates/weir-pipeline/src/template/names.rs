//! Whether the streams, columns and connectors that a template is given are what it needs.

use weir_core::{Error, Result, text};

use super::{Kind, Template, Usage};
use crate::Known;

impl Template {
    /// A connector that `type_of` does not know is for its pipeline to report.
    pub fn check_connectors(&self, usage: &Usage, type_of: impl Fn(&str) -> Option<String>) -> Result<()> {
        let arguments = self.arguments(usage)?;
        for (name, parameter) in self.parameters.iter().filter(|(_, it)| it.kind == Kind::Connector) {
            if let Some(given) = arguments[name.as_str()].whole.as_str()
                && let Some(found) = type_of(given)
                && !(parameter.of.is_empty() || parameter.of.contains(&found))
            {
                let wanted = parameter.of.join(" or ");
                return Err(Error::invalid(format!("parameter `{name}`: `{given}` is of type {found}, not {wanted}")));
            }
        }
        Ok(())
    }

    pub fn check_names(&self, usage: &Usage, known: &Known) -> Result<()> {
        let arguments = self.arguments(usage)?;
        let given = |parameter: &str| arguments[parameter].items.iter().map(|item| item.text.as_str());
        for (name, parameter) in &self.parameters {
            let require = |among: Vec<&str>, lacking: &str| match given(name).find(|it| !among.contains(it)) {
                Some(it) => Err(Error::invalid(format!("parameter `{name}`: {lacking} `{}`", text::clipped(it)))
                    .hint(text::suggest(it, among))),
                None => Ok(()),
            };
            match parameter.kind {
                Kind::Stream => {
                    let streams = known.keys().map(String::as_str).chain(usage.selections());
                    require(streams.collect(), "there is no stream")?;
                }
                Kind::Column | Kind::Columns => {
                    let streams = parameter.of.iter().flat_map(|of| given(of)).filter_map(|it| known.get_key_value(it));
                    for (stream, snapshot) in streams {
                        let table = snapshot.view(weir_stream::View::Current)?.schema();
                        let columns = table.fields().iter().map(|field| field.name().as_str());
                        require(columns.collect(), &format!("`{stream}` has no column"))?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
