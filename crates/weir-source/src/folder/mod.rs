//! A watched folder. Files are known by their records and not by their names, so it does not matter how they grow,
//! move or come again.

mod listing;
mod reading;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use foldhash::HashMap;
use serde::Deserialize;
use tokio::task::block_in_place;
use weir_core::{Context, Error, Result, text};
use weir_format::{Ending, Format};
use weir_sink::{Permit, Span, Vault};

use self::listing::{Listed, Stamp};
use self::reading::Reading;
use crate::{Batch, Inlet, Message, Source};

const EVERY: Duration = Duration::from_secs(1);
/// A file that has not changed for this long is not in the middle of a write.
const QUIET_AFTER: Duration = Duration::from_secs(5);
/// Looking for what is new takes at most one part in this many of the time.
const RARITY: u32 = 5;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    folder: PathBuf,
    /// A pattern for paths within the folder.
    files: Option<String>,
    format: Option<String>,
    every: Option<Span>,
    /// A last line with no line end is taken once its file has not changed for this long.
    finished_after: Option<Span>,
}

struct Folder {
    path: PathBuf,
    permit: Permit,
    files: glob::Pattern,
    format: Option<Format>,
    every: Duration,
    finished_after: Option<Duration>,
}

/// What is known of a file, so that it is not read again until that can tell more.
struct Known {
    stamp: Stamp,
    since: Instant,
    /// How it was last read, and what came of that.
    read: Option<(Ending, Outcome)>,
    is_quarantined: bool,
}

enum Outcome {
    Whole,
    /// Its last record is not complete.
    Partial,
    Unreadable(Error),
}

impl Settings {
    pub fn open(&self, vault: &mut Vault) -> Result<Box<dyn Source>> {
        let every = self.every.as_ref().map_or(EVERY, |every| every.0);
        if every < Duration::from_millis(50) {
            return Err(Error::invalid("every: the least is 50ms"));
        }
        Ok(Box::new(Folder {
            path: vault.permit.folder(&self.folder)?,
            permit: vault.permit.clone(),
            files: glob::Pattern::new(self.files.as_deref().unwrap_or("*")).or_invalid("files")?,
            format: self.format.as_deref().map(str::parse).transpose()?,
            finished_after: self.finished_after.as_ref().map(|after| after.0),
            every,
        }))
    }
}

impl Folder {
    fn ending(&self, unchanged: Duration) -> Ending {
        match unchanged {
            _ if self.finished_after.is_some_and(|after| unchanged >= after) => Ending::Finished,
            _ if unchanged >= QUIET_AFTER => Ending::Quiet,
            _ => Ending::Growing,
        }
    }

    /// Gives the time that went into storing records.
    async fn look(&self, inlet: &Inlet, known: &mut HashMap<String, Known>) -> Result<Duration> {
        let (files, mut faults) = block_in_place(|| listing::list(&self.permit.folder(&self.path)?, &self.files))?;
        let (mut before, mut due) = (std::mem::take(known), Vec::new());
        for file in &files {
            let earlier = before.remove(&file.name);
            let is_quarantined = earlier.as_ref().is_some_and(|it| it.is_quarantined);
            let changed = || Known { stamp: file.stamp, since: Instant::now(), read: None, is_quarantined };
            let state = earlier.filter(|it| it.stamp == file.stamp).unwrap_or_else(changed);
            let ending = self.ending(state.since.elapsed());
            let is_read = |(how, outcome): &(_, _)| matches!(outcome, Outcome::Whole) || *how == ending;
            due.extend((!state.read.as_ref().is_some_and(is_read)).then_some((file, ending)));
            known.insert(file.name.clone(), state);
        }
        let mut storing = Duration::ZERO;
        for (done, (file, ending)) in due.iter().enumerate() {
            inlet.set_lag((due.len() - done) as u64);
            let mut reading = Reading::new(self, inlet, file);
            if let Some(state) = known.get_mut(&file.name) {
                state.read = reading.read(*ending).await?.map(|outcome| (*ending, outcome));
                self.note(state, &reading).await?;
            }
            storing += reading.storing;
        }
        let waiting: Vec<_> =
            files.iter().filter_map(|file| Some((file, known.get(&file.name)?.read.as_ref()?))).collect();
        faults.extend(waiting.iter().filter_map(|(file, (ending, outcome))| fault(file, *ending, outcome)));
        inlet.set_lag(waiting.iter().filter(|(_, (_, outcome))| !matches!(outcome, Outcome::Whole)).count() as u64);
        if faults.is_empty() {
            inlet.connected()
        } else {
            inlet.carry_on(faults.swap_remove(0))
        }
        Ok(storing)
    }

    /// A file that cannot be read may only be half written, so it goes to quarantine once it is quiet.
    async fn note(&self, state: &mut Known, reading: &Reading<'_>) -> Result<()> {
        match &state.read {
            Some((Ending::Quiet | Ending::Finished, Outcome::Unreadable(error))) if !state.is_quarantined => {
                reading.quarantine(error).await?;
                state.is_quarantined = true;
            }
            Some((_, Outcome::Whole | Outcome::Partial)) => state.is_quarantined = false,
            _ => {}
        }
        Ok(())
    }
}

fn fault(file: &Listed, ending: Ending, outcome: &Outcome) -> Option<Error> {
    let error = match outcome {
        Outcome::Whole => return None,
        _ if ending == Ending::Growing => return None,
        Outcome::Unreadable(error) => error.clone(),
        Outcome::Partial => Error::invalid("its last line has no line end, and waits for the rest")
            .hint("if whole files end so, set `finished_after`"),
    };
    Some(error.within(text::clipped(&file.name)))
}

#[async_trait]
impl Source for Folder {
    fn origin(&self) -> String {
        format!("file://{}", self.path.join(self.files.as_str()).display())
    }

    async fn run(&self, inlet: &Inlet) -> Result<()> {
        let (mut known, mut definition) = (HashMap::<_, Known>::default(), inlet.definition()?);
        loop {
            // Another contract may be able to read what this one could not.
            if !Arc::ptr_eq(&definition, &inlet.definition()?) {
                known.retain(|_, file| !matches!(file.read, Some((_, Outcome::Unreadable(_)))));
                definition = inlet.definition()?;
            }
            let start = Instant::now();
            let storing = self.look(inlet, &mut known).await?;
            if inlet.is_preview()
                && known.values().any(|it| matches!(it.read, Some((_, Outcome::Whole | Outcome::Partial))))
            {
                return inlet.end_preview().await;
            }
            tokio::time::sleep(self.every.max(start.elapsed().saturating_sub(storing) * (RARITY - 1))).await;
        }
    }

    async fn reread(&self, _: Message, _: &mut Batch) -> Result<()> {
        Err(Error::invalid("this is a copy: the folder reads the file itself once it can, so discard this one then"))
    }
}
