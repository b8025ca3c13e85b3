use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use weir_core::Result;
use weir_core::text::counted;

use super::Status;
use crate::project;
use crate::terminal::Output;

/// Sort the changes between two contracts into breaking and safe
#[derive(Args)]
#[command(after_help = "Example:\n  weir diff <(git show main:orders.odcs.yaml) orders.odcs.yaml")]
pub struct Diff {
    old: PathBuf,
    new: PathBuf,
    #[command(flatten)]
    output: Output,
}

impl Diff {
    pub fn run(self) -> Result<Status> {
        let (old, new) = (project::compile(&self.old)?.contract, project::compile(&self.new)?.contract);
        let mut changes = weir_contract::diff(&old, &new);
        changes.sort_by_key(|change| !change.is_breaking());
        let breaking = changes.iter().filter(|change| change.is_breaking()).count();
        self.output.show(&json!({"breaking": breaking > 0, "changes": changes}), || {
            let line = |it: &weir_contract::Change| {
                let place: Vec<_> = [&it.object].into_iter().chain(&it.property).cloned().collect();
                format!(
                    "{:<17} {}: {}",
                    effect(it.breaks_consumers, it.breaks_producers),
                    place.join("."),
                    it.description
                )
            };
            let needs_major = breaking > 0 && new.major_version() <= old.major_version();
            let advice = if needs_major { ". A server takes it only with a higher major version" } else { "" };
            changes
                .iter()
                .map(line)
                .chain([format!("{}, {breaking} breaking{advice}.", counted(changes.len() as u64, "change"))])
                .collect()
        })?;
        Ok(Status::failed_if(breaking > 0))
    }
}

pub fn effect(breaks_consumers: bool, breaks_producers: bool) -> &'static str {
    match (breaks_consumers, breaks_producers) {
        (true, true) => "breaks both",
        (true, false) => "breaks consumers",
        (false, true) => "breaks producers",
        (false, false) => "safe",
    }
}
