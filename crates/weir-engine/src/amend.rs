//! Contracts that are changed on the server, while the project still has the earlier file.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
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

/// An amendment that some file lacks.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Amendment {
    pub stream: String,
    pub file: String,
    /// If not, the file takes its place.
    pub stays: bool,
}

impl std::fmt::Display for Amendment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { stream, file, stays } = self;
        match stays {
            true => write!(
                f,
                "`{stream}` was amended in the console, and stays so; download {file} from its Files page, or raise \
                 the file's `version` to undo that"
            ),
            false => write!(
                f,
                "{file} replaces the amendment made to `{stream}` in the console, which `system.contracts` keeps"
            ),
        }
    }
}

impl Session {
    /// A file that says what it did before an amendment gives way to it. One that has changed wins.
    pub(crate) async fn keeping_amendments(&self, resources: &[Resource]) -> Result<(Vec<Resource>, Vec<Amendment>)> {
        let (mut resources, mut amendments) = (resources.to_vec(), Vec::new());
        for (stream, definition) in self.tenant.streams().into_iter().map(|(name, it)| (name, it.definition())) {
            let contract = &definition.contract;
            let Some(amended) = amended_at(&contract.document.text) else { continue };
            let revisions = self.engine.catalog.revisions(self.tenant.id, &contract.id).await?;
            let last_own = revisions.iter().rposition(|it| amended_at(&it.text).is_none()).unwrap_or(0);
            for file in resources.iter_mut().filter(|file| amended_at(&file.text) < Some(amended)) {
                let read = |text: &str| Resource { text: text.to_owned(), ..file.clone() }.compile().ok();
                let Some(own) = read(&file.text).filter(|it| it.contract.id == contract.id) else { continue };
                let mut earlier = revisions[last_own..].iter().filter_map(|revision| read(&revision.text));
                let stays = earlier.any(|it| weir_contract::write(&it.contract) == weir_contract::write(&own.contract));
                amendments.push(Amendment { stream: stream.clone(), file: file.name.clone(), stays });
                if stays {
                    file.text.clone_from(&contract.document.text);
                }
            }
        }
        Ok((resources, amendments))
    }
}
