//! Contracts and their latest scores and checks as static pages, made of the console's parts.

use std::collections::BTreeMap;
use std::sync::Arc;

use maud::{DOCTYPE, Markup, html};
use weir_contract::{Contract, Dimension};
use weir_core::{Error, Result, clock};
use weir_quality::{Compiled, Gate};
use weir_sql::quote_text;

use super::assets::{ICON, STYLE};
use super::pages::contract::in_words;
use super::pages::stream::score_history;
use super::rows::{Row, time_literal};
use super::shelf::fingerprint;
use super::widgets::*;

const GENERATOR: &str = "Written by weir docs";
const POLICY: &str = "default-src 'none'; style-src 'self' file:; img-src 'self' file:";
/// Of each stream's windows, and of each check's runs.
const MOST_RUNS: usize = 30;
/// As many as a query can be narrowed to without reading the rest of the history.
const SOURCES_AT_ONCE: usize = 20;
const OWN_SOURCE: &str = "stream";

#[derive(Default)]
pub struct Site(BTreeMap<String, Subject>);

/// A schema object. One that only published checks know of has no contract.
#[derive(Default)]
struct Subject {
    contract: Option<(Arc<Contract>, Arc<Gate>)>,
    sources: BTreeMap<String, History>,
}

#[derive(Default)]
struct History {
    /// The newest first.
    runs: Vec<Row>,
    /// All rules of the newest run, and those that did not pass of the others.
    results: Vec<Row>,
}

impl Site {
    pub fn add(&mut self, compiled: &Compiled, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        for gate in compiled.gates.iter().filter(|gate| is_wanted(&gate.object.name)) {
            let (name, contract) = (&gate.object.name, &compiled.contract);
            if let Some((other, _)) =
                self.0.entry(name.clone()).or_default().contract.replace((contract.clone(), gate.clone()))
            {
                let files = [&other.document.name, &contract.document.name];
                return Err(Error::invalid(format!("{} and {} both define `{name}`", files[0], files[1])));
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `select` answers SQL. `with_other_checks` adds what was checked elsewhere and has no contract here.
    pub fn add_history(&mut self, with_other_checks: bool, select: impl Fn(String) -> Result<Vec<Row>>) -> Result<()> {
        for run in select("select * from system.recent_scores order by window_start desc".to_owned())? {
            let (name, source) = (run.text("stream"), run.text("source"));
            if self.0.contains_key(&name) || (with_other_checks && source != OWN_SOURCE) {
                let runs = &mut self.0.entry(name).or_default().sources.entry(source).or_default().runs;
                runs.extend((runs.len() < MOST_RUNS).then_some(run));
            }
        }
        let condition = |History { runs, .. }: &History| {
            let [first, last] = [runs.last()?, runs.first()?].map(|run| time_literal(start_of(run)));
            let [stream, source] = ["stream", "source"].map(|column| quote_text(&runs[0].text(column)));
            Some(format!(
                "(stream = {stream} and source = {source} and window_start between {first} and {last} \
                 and (verdict <> 'pass' or window_start = {last}))"
            ))
        };
        let conditions: Vec<_> = self.0.values().flat_map(|it| it.sources.values()).filter_map(condition).collect();
        for some in conditions.chunks(SOURCES_AT_ONCE) {
            for result in select(format!("select * from system.results where {} order by label", some.join(" or ")))? {
                let history =
                    self.0.get_mut(&result.text("stream")).and_then(|it| it.sources.get_mut(&result.text("source")));
                if let Some(history) = history {
                    history.results.push(result);
                }
            }
        }
        Ok(())
    }

    /// By their names in the site's folder.
    pub fn files(&self) -> BTreeMap<String, String> {
        let row = |(name, subject): (&String, &Subject)| {
            let contract = subject.contract.as_ref().map(|(contract, _)| contract);
            let latest = subject.sources.values().max_by_key(|it| it.runs.first().map(start_of));
            html! {
                td { b { a href=(file_of(name)) { (name) } } div.muted { (subject.description()) } }
                td { (contract.and_then(|it| it.owner.as_deref()).unwrap_or_default()) }
                td { (contract.map_or("", |it| &it.version)) }
                @if let Some((history, run)) = latest.and_then(|it| Some((it, it.runs.first()?))) {
                    td { (badge(history.verdict(run))) } td.number { (score(lowest(run))) } td.number { (instant(start_of(run))) }
                } @else { td.muted colspan="3" { "No scores" } }
            }
        };
        let listing =
            table(head("Name|Owner|Version|Latest|#Lowest score|#Of the time from"), self.0.iter().map(row), "");
        let index = page(
            "Data contracts",
            "What each record must be, and how the data has measured up.",
            html! { div.card { (listing) } },
        );
        let pages =
            self.0.iter().map(|(name, subject)| (file_of(name), page(name, subject.description(), subject.body())));
        let others = [
            ("index.html", index),
            ("weir.css", format!("/* {GENERATOR} */\n{STYLE}")),
            ("weir.svg", format!("<!-- {GENERATOR} -->\n{ICON}")),
        ];
        pages.chain(others.map(|(name, content)| (name.to_owned(), content))).collect()
    }

    /// Whether a file is one of a site.
    pub fn wrote(content: &str) -> bool {
        content.lines().next().is_some_and(|line| line.contains(GENERATOR))
    }
}

impl Subject {
    fn description(&self) -> &str {
        let own = self
            .contract
            .as_ref()
            .and_then(|(all, gate)| gate.object.description.as_ref().or(all.description.as_ref()));
        own.map_or("", String::as_str)
    }

    fn body(&self) -> Markup {
        html! {
            @if let Some((contract, gate)) = &self.contract {
                div.card { (facts([
                    ("Contract", Some(plain(&contract.id))),
                    ("Version", Some(plain(&contract.version))),
                    ("Owner", contract.owner.as_ref().map(plain)),
                    ("Stage", gate.object.settings.stage.as_ref().map(plain)),
                ])) }
                (card("What a record must be", in_words(&gate.object)))
            }
            @for (source, history) in &self.sources {
                (card(&if source == OWN_SOURCE { "The stream's windows".to_owned() } else { format!("The check {source}") }, history.body()))
            }
            @if self.sources.is_empty() { div.card { (empty("It has not been checked yet. A server scores its streams, and keeps what `weir check --publish` finds.")) } }
        }
    }
}

impl History {
    fn results_of(&self, run: &Row) -> impl Iterator<Item = &Row> {
        let start = run.text("window_start");
        self.results.iter().filter(move |result| result.text("window_start") == start)
    }

    fn verdict(&self, run: &Row) -> &'static str {
        let has = |verdict: &&str| self.results_of(run).any(|result| result.text("verdict") == *verdict);
        // A check that could not run has neither results nor scores.
        let otherwise = if lowest(run).is_some() || has(&"pass") { "pass" } else { "unknown" };
        ["error", "fail", "warn"].into_iter().find(has).unwrap_or(otherwise)
    }

    fn body(&self) -> Markup {
        let rule = |result: &Row| {
            html! {
                td { (badge(&result.text("verdict"))) } td { code { (result.text("label")) } }
                td.muted { @if result.text("verdict") != "pass" { (prose(&result.text("message"))) } } (count_cell(result.count("violations")))
            }
        };
        let run = |run: &Row| {
            html! {
                td { (instant(start_of(run))) } td { (badge(self.verdict(run))) }
                (count_cell(run.count("rows"))) (count_cell(run.count("rejected"))) td.number { (score(lowest(run))) }
                td { @for result in self.results_of(run).filter(|it| it.text("verdict") != "pass") { div { code { (result.text("label")) } } } }
            }
        };
        let mut latest: Vec<_> = self.runs.iter().take(1).flat_map(|run| self.results_of(run)).collect();
        latest.sort_by_key(|result| result.text("verdict") == "pass");
        html! {
            (score_history(&self.runs))
            details open[latest.first().is_some_and(|it| it.text("verdict") != "pass")] {
                summary { "The rules, in the latest" }
                (table(head("Verdict|Rule||#Violations"), latest.into_iter().map(rule), "No rule ran."))
            }
            h2 { "History" }
            (table(head("When|Verdict|#Rows|#Rejected|#Lowest score|Did not pass"), self.runs.iter().map(run), ""))
        }
    }
}

fn start_of(run: &Row) -> i64 {
    run.time("window_start").unwrap_or_default()
}

fn lowest(run: &Row) -> Option<f64> {
    Dimension::ALL.into_iter().filter_map(|dimension| run.number(dimension.name())).min_by(f64::total_cmp)
}

/// The hash keeps apart names that differ only in case, or in characters that a file's name should not have.
fn file_of(name: &str) -> String {
    let plain: String = name.chars().take(60).map(|it| if it.is_ascii_alphanumeric() { it } else { '_' }).collect();
    format!("{plain}-{}.html", hex::encode(&fingerprint(name)[..4]))
}

fn page(title: &str, lede: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="generator" content=(GENERATOR);
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (title) }
                link rel="icon" href="weir.svg";
                link rel="stylesheet" href="weir.css";
            }
            body {
                aside {
                    a.brand href="index.html" { img src="weir.svg" alt="" width="26" height="26"; "Weir" }
                    nav { a href="index.html" { "All contracts" } }
                    footer { p { "As of " (instant(clock::now_micros())) " UTC" } }
                }
                main { header { div { h1 { (title) } div.lede { (lede) } } } (body) }
            }
        }
    };
    page.into_string()
}
