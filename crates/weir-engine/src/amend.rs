//! Contracts that are changed on the server, while the project still has the earlier file.

use weir_core::{Result, clock};

use crate::{Resource, Session};

/// A comment, so that it travels with the file into the project.
const MARK: &str = "# Amended in the console at ";

fn amended_at(text: &str) -> Option<i64> {
    text.lines().rev().find_map(|line| clock::from_rfc3339(line.strip_prefix(MARK)?))
}

impl Resource {
    /// With another text, which applying the file as it was before will not undo.
    pub fn amended(self, text: &str) -> Self {
        let kept: Vec<_> = text.trim_end().lines().filter(|line| !line.starts_with(MARK)).collect();
        Self { text: format!("{}\n{MARK}{}\n", kept.join("\n"), clock::to_rfc3339(clock::now_micros())), ..self }
    }
}

impl Session {
    /// A file that has not changed since before an amendment gives way to it. One that has changed wins. Both are told.
    pub(crate) async fn keeping_amendments(&self, resources: &[Resource]) -> Result<(Vec<Resource>, Vec<String>)> {
        let (mut resources, mut notices) = (resources.to_vec(), Vec::new());
        for (stream, contract) in self.tenant.streams().into_iter().map(|(name, it)| (name, it.definition())) {
            let contract = &contract.contract;
            let Some(amended) = amended_at(&contract.document.text) else { continue };
            let revisions = self.engine.catalog.revisions(self.tenant.id, &contract.id).await?;
            for file in resources.iter_mut().filter(|file| amended_at(&file.text) < Some(amended)) {
                let name = file.name.clone();
                if revisions.iter().any(|revision| revision.text == file.text) {
                    *file =
                        Resource { name: name.clone(), variables: file.variables.clone(), ..Resource::of(contract) };
                    notices.push(format!(
                        "`{stream}` was amended in the console, and stays so; download {name} from its Files page"
                    ));
                } else if name == contract.document.name {
                    notices.push(format!(
                        "{name} replaces the amendment made to `{stream}` in the console, which `system.contracts` keeps"
                    ));
                }
            }
        }
        Ok((resources, notices))
    }
}
