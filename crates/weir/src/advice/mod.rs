//! Which ways of guarding data are worth their cost to an organisation.

mod questions;
mod starter;

use serde::Serialize;

use self::questions::Answers;
pub use self::questions::Questions;
pub use self::starter::Starter;

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Practice {
    /// Finds faults after they have arrived.
    Assessment,
    /// Stops them in the CI of the teams that make the data.
    ProducerContracts,
    /// Stops other organisations' faults at the door.
    PushApi,
}

#[derive(Debug, Serialize)]
pub struct Advice {
    pub practice: Practice,
    /// The group of partners that a push API is for.
    pub group: Option<String>,
    pub adopt: bool,
    pub title: String,
    pub reason: &'static str,
    /// The starter file that says what to do next.
    pub guide: Option<String>,
}

impl Advice {
    fn new(practice: Practice, group: Option<&String>, adopt: bool, reason: &'static str) -> Self {
        let (title, guide) = match (practice, group) {
            (Practice::Assessment, _) => ("regular assessment".to_owned(), "guides/assessment.md".to_owned()),
            (Practice::ProducerContracts, _) => ("contracts in producers' CI".into(), "guides/producers.md".into()),
            (Practice::PushApi, Some(group)) => {
                (format!("a push API for {group}"), format!("partners/{group}/README.md"))
            }
            (Practice::PushApi, None) => ("a push API".to_owned(), String::new()),
        };
        Self { practice, group: group.cloned(), adopt, title, reason, guide: adopt.then_some(guide) }
    }
}

pub fn advise(answers: &Answers) -> Vec<Advice> {
    // The other two build on assessment, so without it there is nothing to adopt.
    if !answers.relied_on {
        let reason = "While nothing depends on the data, checks cost more than they save. Ask again when that changes.";
        return vec![Advice::new(Practice::Assessment, None, false, reason)];
    }
    let reason = "People depend on this data, so you need to find its faults before they do.";
    let mut advice = vec![Advice::new(Practice::Assessment, None, true, reason)];

    let (adopt, reason) = match (answers.upstream_cost, answers.producers_cooperate) {
        (Some(true), Some(true)) => (true, "Faults cost you time, and their producers can stop them before a release."),
        (Some(true), _) => (false, "They work only if producers run them. Assessment reports can make your case."),
        _ => (false, "Faults from upstream cost you little, so a word with the producer is still cheaper."),
    };
    advice.push(Advice::new(Practice::ProducerContracts, None, adopt, reason));

    for group in &answers.partners {
        let adopt = answers.leverage.contains(group);
        let reason = match adopt {
            true => "You can set the terms, so one contract can refuse bad records from all of them as they arrive.",
            false => "They would not have to use it. Assess what they send, and show them the reports.",
        };
        advice.push(Advice::new(Practice::PushApi, Some(group), adopt, reason));
    }
    if answers.partners.is_empty() {
        advice.push(Advice::new(Practice::PushApi, None, false, "No other organisation sends you data."));
    }
    advice
}
