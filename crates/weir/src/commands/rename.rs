use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;
use serde_json::json;
use tempfile::NamedTempFile;
use weir_contract::Edited;
use weir_core::text::{listed, suggest};
use weir_core::{Context, Error, ErrorKind, Result};
use weir_engine::{Action, Amendment, Applied, Resource};
use weir_quality::Compiled;

use super::Status;
use crate::client::{Client, Connection};
use crate::project;
use crate::terminal::Output;

/// Give a stream or a column another name, in the project and on the server, keeping its data
#[derive(Args)]
#[command(
    after_help = "Examples:\n  weir rename readings measurements\n  weir rename readings.temp temperature --dry-run"
)]
pub struct Rename {
    #[arg(value_name = "STREAM[.COLUMN]")]
    target: String,
    new_name: String,
    /// The column, where a dot in a name would leave it in doubt
    #[arg(long)]
    column: Option<String>,
    /// The folder to look for contracts in
    #[arg(long, default_value = ".", value_name = "DIR")]
    project: PathBuf,
    /// Show the edit, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Edit the files, and leave the server to the next `weir apply`
    #[arg(long, conflicts_with = "dry_run")]
    no_apply: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

/// A contract of the project, and what the rename makes of it.
#[derive(Serialize)]
struct File<'a> {
    file: &'a str,
    #[serde(flatten)]
    edited: Edited,
    #[serde(skip)]
    path: PathBuf,
    #[serde(skip)]
    before: &'a Compiled,
}

impl Rename {
    pub fn run(self) -> Result<Status> {
        if !self.project.is_dir() {
            return Err(Error::invalid(format!("{} is not a folder", self.project.display())));
        }
        let resources = project::resources(&self.project)?;
        let contracts = resources.iter().filter(|it| weir_engine::Kind::of_text(&it.text).is_none());
        let contracts = contracts.map(Resource::compile).collect::<Result<Vec<_>>>()?;
        let (declaring, stream, column) = self.find(&contracts)?;
        let rename = weir_contract::Rename::new(&declaring.contract, stream, column, &self.new_name)?;
        let (declaring_path, mut files) = (self.path_of(declaring)?, Vec::new());
        for before in &contracts {
            let path = self.path_of(before)?;
            let is_declaring =
                |file: &str| path.with_file_name(file).canonicalize().is_ok_and(|it| it == declaring_path);
            let edited = rename.edit(&before.contract, &is_declaring)?;
            files.push(File { file: &before.contract.document.name, edited, path, before });
        }
        files.retain(|file| !file.edited.changes.is_empty() || !file.edited.not_updated.is_empty());

        let stale: Vec<_> = files.iter().flat_map(|file| &file.edited.not_updated).collect();
        let edited: Vec<_> = files.iter().filter(|file| !file.edited.changes.is_empty()).collect();
        let soundness = edited.iter().try_for_each(|file| file.compile()).map_err(|error| match stale.is_empty() {
            true => error,
            false => error.hint(format!(
                "SQL is not rewritten: {}\nuse {{property}} in it, or make the edit that --dry-run shows by hand, \
                 with the SQL, and run `weir apply`",
                listed(&stale, 5)
            )),
        });
        if !self.dry_run {
            soundness.clone()?;
            self.carry_out(&edited, column.is_none())?;
        }

        let is_applied = !self.dry_run && !self.no_apply;
        let summary = json!({
            "stream": stream, "column": column, "new_name": self.new_name,
            "written": !self.dry_run, "applied": is_applied, "files": files,
        });
        self.output.show(&summary, || {
            let name = column.map_or(stream.to_owned(), |column| format!("{stream}.{column}"));
            let outcome = match (is_applied, self.dry_run) {
                (true, _) => format!("{name} is now {}, with all its data.", self.new_name),
                (_, true) => "Nothing was changed.".to_owned(),
                _ => format!("The server still has {name}, until `weir apply`."),
            };
            let stale = stale.iter().map(|sql| format!("not updated, and may need the new name: {sql}"));
            files.iter().flat_map(File::lines).chain(stale).chain([outcome]).collect()
        })?;
        soundness.map(|()| Status::Passed)
    }

    /// The contract, stream and column that the arguments name. A stream with the whole name comes first.
    fn find<'a>(&'a self, contracts: &'a [Compiled]) -> Result<(&'a Compiled, &'a str, Option<&'a str>)> {
        let streams = || contracts.iter().flat_map(|it| it.gates.iter().map(move |gate| (it, &*gate.object.name)));
        let splits = self.target.match_indices('.').filter(|_| self.column.is_none());
        let splits = splits.map(|(at, _)| (&self.target[..at], Some(&self.target[at + 1..])));
        let mut readings = [(&*self.target, self.column.as_deref())].into_iter().chain(splits.rev());
        let Some((stream, column)) = readings.find(|(stream, _)| streams().any(|(_, name)| name == *stream)) else {
            let message = format!("no contract in {} defines `{}`", self.project.display(), self.target);
            let typed = self.target.split('.').next().unwrap_or_default();
            return Err(Error::new(ErrorKind::NotFound, message).hint(suggest(typed, streams().map(|(_, it)| it))));
        };
        if column.is_none() && streams().any(|(_, name)| name == self.new_name) {
            return Err(self.name_in_use());
        }
        match streams().filter(|(_, name)| *name == stream).collect::<Vec<_>>()[..] {
            [(contract, _)] => Ok((contract, stream, column)),
            _ => Err(Error::new(ErrorKind::Contract, format!("more than one contract defines `{stream}`"))),
        }
    }

    fn name_in_use(&self) -> Error {
        Error::new(ErrorKind::Conflict, format!("there is a stream `{}` already", self.new_name))
    }

    fn path_of(&self, compiled: &Compiled) -> Result<PathBuf> {
        let name = &compiled.contract.document.name;
        self.project.join(name).canonicalize().or_invalid(format_args!("cannot find {name}"))
    }

    /// The new texts wait beside the files until the server has taken them, so a refusal changes nothing.
    fn carry_out(&self, files: &[&File], is_stream: bool) -> Result<()> {
        let staged = files.iter().map(|file| file.stage()).collect::<Result<Vec<_>>>()?;
        if !self.no_apply {
            let applied = self.connection.open().and_then(|client| self.apply(&client, files, is_stream));
            applied.map_err(|error| error.within("no file was changed"))?;
        }
        for (file, copy) in files.iter().zip(staged) {
            copy.persist(&file.path).context(format_args!("writing {}", file.file))?;
        }
        Ok(())
    }

    fn apply(&self, client: &Client, files: &[&File], is_stream: bool) -> Result<()> {
        let send = |endpoint, resources: Vec<_>| client.post::<Applied>(&[endpoint], &json!({"resources": resources}));
        let is_in_force = |plan: &Applied| plan.streams.iter().all(|stream| stream.action == Action::Unchanged);
        let after = || files.iter().map(|file| file.after()).collect();
        let current = send("plan", files.iter().map(|file| Resource::of(&file.before.contract)).collect())?;
        if let Some(Amendment { stream, file, .. }) = current.amendments.first() {
            return Err(Error::new(ErrorKind::Conflict, format!("`{stream}` was amended in the console"))
                .hint(format!("download {file} from its Files page first")));
        }
        if is_in_force(&current) {
            // The server would hand that stream to the renamed object.
            if is_stream && current.unlisted.contains(&self.new_name) {
                return Err(self.name_in_use().hint("it is on the server only; `weir delete` removes it"));
            }
            return send("apply", after()).map(drop);
        }
        // The reply to an earlier attempt may have been lost.
        if send("plan", after()).is_ok_and(|plan| is_in_force(&plan)) {
            return Ok(());
        }
        // Other edits would slip in under the new major version.
        let names: Vec<_> = files.iter().map(|file| file.file).collect();
        Err(Error::new(ErrorKind::Conflict, format!("the server's contracts differ from {}", listed(&names, 10)))
            .hint("run `weir apply` first, or add --no-apply"))
    }
}

impl File<'_> {
    fn after(&self) -> Resource {
        Resource { text: self.edited.text.clone(), ..Resource::of(&self.before.contract) }
    }

    /// A new notice would be a rule that no longer finds what it refers to.
    fn compile(&self) -> Result<()> {
        let after = self.after().compile().map_err(|error| error.within("after the rename"))?;
        if after.notices.len() > self.before.notices.len() {
            return Err(Error::new(ErrorKind::Contract, format!("after the rename: {}", after.notices.join("\n"))));
        }
        Ok(())
    }

    fn stage(&self) -> Result<NamedTempFile> {
        let write = || {
            let mut copy = NamedTempFile::new_in(self.path.parent().unwrap_or(Path::new(".")))?;
            copy.write_all(self.edited.text.as_bytes())?;
            copy.as_file().set_permissions(self.path.metadata()?.permissions())?;
            copy.as_file().sync_all().map(|()| copy)
        };
        write().or_invalid(format_args!("cannot write {}", self.file))
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for change in &self.edited.changes {
            lines.push(format!("{}:{}", self.file, change.line));
            lines.extend((!change.after.contains(&change.before)).then(|| format!("- {}", change.before)));
            let sign = |line| if line == &change.before { ' ' } else { '+' };
            lines.extend(change.after.iter().map(|line| format!("{} {line}", sign(line))));
        }
        lines
    }
}
