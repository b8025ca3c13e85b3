//! Gets each answer from its flag, or else from standard input.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::sync::mpsc;
use std::time::Duration;

use clap::Args;
use serde::Serialize;
use weir_core::text::{clipped, suggest};
use weir_core::{Error, Result};

use crate::terminal;

/// A CI job's standard input can be a pipe that nobody ever writes to or closes.
const PIPE_WAIT: Duration = Duration::from_secs(5);
const LONGEST_ANSWER_BYTES: u64 = 4096;
/// A group's name is also that of its tenant, its stream and its folder.
const LONGEST_GROUP: usize = 64;

const RELIED_ON: &str = "Do decisions, reports or customers depend on your data?";
const UPSTREAM_COST: &str = "Do you lose much time on faults that come from other teams' systems?";
const COOPERATE: &str = "Would those teams add a check to their CI?";
const PARTNERS: &str = "Which outside partners send you data? Name each group whose data is alike";
const LEVERAGE: &str = "Which of those groups can you require to send it your way?";

#[derive(Args)]
#[command(next_help_heading = "Answers")]
pub struct Questions {
    #[arg(long, value_name = "yes|no", help = RELIED_ON)]
    relied_on: Option<String>,
    #[arg(long, value_name = "yes|no", help = UPSTREAM_COST)]
    upstream_cost: Option<String>,
    #[arg(long, value_name = "yes|no", help = COOPERATE)]
    producers_cooperate: Option<String>,
    #[arg(long, value_name = "GROUP,...|none", help = PARTNERS)]
    partners: Option<String>,
    #[arg(long, value_name = "GROUP,...|all|none", help = LEVERAGE)]
    leverage: Option<String>,
}

/// `None` for a question that earlier answers made pointless.
#[derive(Debug, Default, Serialize)]
pub struct Answers {
    pub relied_on: bool,
    pub upstream_cost: Option<bool>,
    pub producers_cooperate: Option<bool>,
    pub partners: Vec<String>,
    pub leverage: Vec<String>,
}

impl Questions {
    pub fn ask(&self) -> Result<Answers> {
        let relied_on = answer("--relied-on", &self.relied_on, RELIED_ON, "y/n", yes_or_no)?;
        if !relied_on {
            return Ok(Answers::default());
        }
        let is_costly = answer("--upstream-cost", &self.upstream_cost, UPSTREAM_COST, "y/n", yes_or_no)?;
        let cooperate = || answer("--producers-cooperate", &self.producers_cooperate, COOPERATE, "y/n", yes_or_no);
        let producers_cooperate = is_costly.then(cooperate).transpose()?;
        let partners = answer("--partners", &self.partners, PARTNERS, "such as hauliers, depots; or none", groups)?;
        let choices = format!("{}, all or none", partners.join(", "));
        let leverage = match partners.is_empty() {
            true => Vec::new(),
            false => answer("--leverage", &self.leverage, LEVERAGE, &choices, |text| some_of(&partners, text))?,
        };
        Ok(Answers { relied_on, upstream_cost: Some(is_costly), producers_cooperate, partners, leverage })
    }
}

/// A person is asked again after an answer that makes no sense. A script is stopped.
fn answer<T>(
    flag: &str,
    given: &Option<String>,
    question: &str,
    choices: &str,
    understand: impl Fn(&str) -> Result<T, String>,
) -> Result<T> {
    let is_dialogue = given.is_none() && io::stdin().is_terminal();
    loop {
        if is_dialogue {
            let _ = write!(io::stderr(), "{question}\n  [{choices}] ");
        }
        let text = given.clone().or_else(|| read_line(is_dialogue)).ok_or_else(|| {
            Error::invalid(format!("no answer to: {question}"))
                .hint(format!("give {flag} ({choices}), pipe the answers in one a line, or run this in a terminal"))
        })?;
        match understand(&text.trim().to_lowercase()) {
            Ok(understood) => {
                if is_dialogue {
                    let _ = writeln!(io::stderr());
                }
                return Ok(understood);
            }
            Err(problem) if is_dialogue => terminal::note(&format!("  {problem}")),
            Err(problem) => return Err(Error::invalid(format!("{flag} is `{}`: {problem}", clipped(text.trim())))),
        }
    }
}

fn read_line(is_patient: bool) -> Option<String> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut line = Vec::new();
        let length = io::stdin().lock().take(LONGEST_ANSWER_BYTES).read_until(b'\n', &mut line).unwrap_or(0);
        sender.send((length > 0).then(|| String::from_utf8_lossy(&line).into_owned()))
    });
    if is_patient { receiver.recv().ok()? } else { receiver.recv_timeout(PIPE_WAIT).ok()? }
}

fn yes_or_no(text: &str) -> Result<bool, String> {
    match text {
        "y" | "yes" | "true" => Ok(true),
        "n" | "no" | "false" | "none" => Ok(false),
        _ => Err("answer yes or no".to_owned()),
    }
}

fn groups(text: &str) -> Result<Vec<String>, String> {
    match yes_or_no(text) {
        Ok(false) => return Ok(Vec::new()),
        Ok(true) => return Err("name the groups, with commas between them".to_owned()),
        Err(_) => {}
    }
    let mut groups = Vec::new();
    for name in text.split(',') {
        let name = name.split([' ', '-']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
        let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_plain || name.len() > LONGEST_GROUP {
            return Err(format!(
                "give `none`, or names that start with a letter and have up to {LONGEST_GROUP} of a-z, 0-9 and _"
            ));
        }
        if !groups.contains(&name) {
            groups.push(name);
        }
    }
    Ok(groups)
}

fn some_of(partners: &[String], text: &str) -> Result<Vec<String>, String> {
    if text == "all" || yes_or_no(text) == Ok(true) {
        return Ok(partners.to_vec());
    }
    let chosen = groups(text)?;
    match chosen.iter().find(|group| !partners.contains(group)) {
        Some(other) => {
            Err(format!("`{other}` is not one of the groups; {}", suggest(other, partners.iter().map(String::as_str))))
        }
        None => Ok(chosen),
    }
}
