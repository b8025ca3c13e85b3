//! The files that get each practice going.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use weir_core::{Context, Result};

use super::{Advice, Practice};

pub struct Starter {
    /// Within the project.
    pub path: String,
    text: String,
}

impl Starter {
    /// The files of all that is to be adopted.
    pub fn all(advice: &[Advice]) -> Vec<Self> {
        advice.iter().filter(|advice| advice.adopt).flat_map(Self::of).collect()
    }

    fn of(advice: &Advice) -> Vec<Self> {
        let guide = advice.guide.as_deref().unwrap_or_default();
        // The templates' names do not end in .yaml, or a project that holds them would take them for contracts.
        let templates = match advice.practice {
            Practice::Assessment => vec![
                (guide, include_str!("starter/assessment.md")),
                ("contracts/orders.odcs.yaml", include_str!("starter/orders.contract")),
                ("data/orders.csv", include_str!("starter/orders.csv")),
                (".github/actions/install-weir/action.yml", include_str!("starter/install-weir.yml")),
                (".github/workflows/weir-assessment.yml", include_str!("starter/assessment.yml")),
            ],
            Practice::ProducerContracts => vec![
                (guide, include_str!("starter/producers.md")),
                (".github/workflows/weir-contracts.yml", include_str!("starter/producers.yml")),
            ],
            Practice::PushApi => vec![
                (guide, include_str!("starter/partners.md")),
                ("partners/@GROUP@/@GROUP@.odcs.yaml", include_str!("starter/partners.contract")),
                ("partners/@GROUP@/example.jsonl", include_str!("starter/partners.jsonl")),
            ],
        };
        let group = advice.group.as_deref().unwrap_or_default();
        let fill = |text: &str| text.replace("@GROUP@", group).replace("@RUST@", env!("CARGO_PKG_RUST_VERSION"));
        templates.into_iter().map(|(path, text)| Self { path: fill(path), text: fill(text) }).collect()
    }

    /// Never replaces a file. Says what became of this one.
    pub fn write(&self, project: &Path, is_dry_run: bool) -> Result<&'static str> {
        let path = project.join(&self.path);
        if is_dry_run {
            return Ok(if path.symlink_metadata().is_ok() { "kept" } else { "would write" });
        }
        let cannot = format!("cannot write {}", path.display());
        fs::create_dir_all(path.parent().unwrap_or(project)).or_invalid(&cannot)?;
        match fs::File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok("kept"),
            file => {
                file.and_then(|mut file| file.write_all(self.text.as_bytes())).map(|()| "wrote").or_invalid(&cannot)
            }
        }
    }
}
