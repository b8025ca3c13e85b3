//! Pipelines on the real binary. The oracle for each is its own SQL, run once over the whole input.

mod converging;
mod declaring;
mod windows;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::support::*;

/// The text of a pipeline's file. `more` is further lines of it.
pub fn pipeline(name: &str, sql: &str, more: &str) -> String {
    format!("kind: Pipeline\nname: {name}\nsql: {}\n{more}\n", json!(sql))
}

/// What changes a stream: a record that is pushed, or a condition by which records are retracted.
#[derive(Debug, Clone)]
pub enum Change {
    Push(&'static str, Value),
    Retract(&'static str, String),
}

impl Project {
    /// A running server with these files, which writes tables often, so that rows are read from both files and memory.
    pub fn with_pipelines(files: &[String]) -> Self {
        let mut project = Self::new();
        files.iter().enumerate().for_each(|(number, text)| project.write(&format!("f{number}.yaml"), text));
        project.start_flushing();
        project.settle();
        project
    }

    pub fn start_flushing(&mut self) {
        self.start_with(&["serve", ".", "--flush-every", "700ms"]);
    }

    pub fn pipelines(&self) -> Vec<Value> {
        answer(self.request("GET", "/api/v1/pipelines")).1.as_array().unwrap().clone()
    }

    /// Waits until no pipeline has anything left to read.
    pub fn settle(&self) {
        let is_idle = || {
            let pipelines = self.pipelines();
            pipelines.iter().for_each(|it| assert!(it["error"].is_null(), "{}: {}", it["name"], it["error"]));
            pipelines.iter().all(|it| it["state"] == "paused" || (it["state"] == "running" && it["lag"] == 0))
        };
        // One may finish between the looks at the one after it and at itself, so one look is not enough.
        eventually("the pipelines", || (is_idle() && is_idle()).then_some(()));
    }

    pub fn change(&self, changes: &[Change]) {
        let is_same_push =
            |a: &Change, b: &Change| matches!((a, b), (Change::Push(a, _), Change::Push(b, _)) if a == b);
        for run in changes.chunk_by(is_same_push) {
            let records =
                run.iter().filter_map(|it| if let Change::Push(_, it) = it { Some(it.clone()) } else { None });
            match &run[0] {
                Change::Push(stream, _) => {
                    assert_eq!(self.push(stream, &records.collect::<Vec<_>>())["quarantined"], 0)
                }
                Change::Retract(stream, condition) => {
                    let request = self.request("POST", &format!("/api/v1/streams/{stream}/retract"));
                    let (status, reply) = answer(request.json(&json!({"where": condition, "reason": "a test"})));
                    assert_eq!(status, 200, "{reply}");
                }
            }
        }
    }

    /// The query's rows with their columns' names, in a fixed order, and with floats to ten digits.
    pub fn sorted(&self, query: &str) -> Vec<String> {
        let (status, rows) = answer(self.request("POST", "/api/v1/sql").json(&json!({"query": query})));
        assert_eq!(status, 200, "{query}: {rows}");
        let cell = |(name, value): (&String, &Value)| match value.as_f64() {
            Some(number) => format!("{name}={:.9e} ", (number * 1e7).round() / 1e7 + 0.0),
            None => format!("{name}={value} "),
        };
        let line = |row: &Value| {
            row.as_object().unwrap().iter().filter(|(name, _)| !name.starts_with('_')).map(cell).collect()
        };
        let mut lines: Vec<String> = rows.as_array().unwrap().iter().map(line).collect();
        lines.sort();
        lines
    }

    /// A row of each continuous pipeline must lead back to its inputs.
    fn assert_traceable(&self) {
        for info in self.pipelines().iter().filter(|it| it["sql"].is_string() && it["runs"] == "continuous") {
            let output = info["output"].as_str().unwrap();
            let last = self.sql(&format!("select max(_offset) from \"{output}\""))[0][0].clone();
            let request = json!({"stream": output, "where": format!("_offset = {last}"), "limit": 0});
            let (_, trace) = answer(self.request("POST", "/api/v1/trace").json(&request));
            let is_whole = |warnings: &Vec<Value>| warnings.iter().all(|it| it.to_string().contains("connector"));
            assert!(last.is_null() || trace["warnings"].as_array().is_some_and(is_whole), "{}: {trace}", info["sql"]);
        }
    }

    /// Each SQL pipeline's stream must hold what its SQL gives now.
    #[track_caller]
    pub fn assert_converged(&self, when: &str) {
        self.settle();
        // A lookup's lag is that at its last step, so it may be waiting for an answer.
        let has_lookup = self.pipelines().iter().any(|it| it["sql"].is_null());
        for info in self.pipelines().iter().filter(|it| it["sql"].is_string() && it["runs"] == "continuous") {
            let (sql, output) = (info["sql"].as_str().unwrap(), info["output"].as_str().unwrap());
            // A pipeline that reads a window's `_final` goes on changing for as long as windows become final.
            let differences = || {
                let (stored, expected) = (self.sorted(&format!("select * from \"{output}\"")), self.sorted(sql));
                let lacking = |from: &[String], of: &[String]| {
                    of.iter().filter(|it| !from.contains(it)).take(5).cloned().collect::<Vec<_>>()
                };
                (stored != expected).then(|| {
                    let (missing, extra) = (lacking(&stored, &expected), lacking(&expected, &stored));
                    format!("{} rows for {}\nmissing {missing:#?}\nextra {extra:#?}", stored.len(), expected.len())
                })
            };
            if has_lookup || sql.contains("_final") {
                eventually(&format!("{output} {when}"), || differences().is_none().then_some(()));
            } else if let Some(differences) = differences() {
                panic!("{output} {when}: {differences}\n{sql}");
            }
        }
    }
}

/// Makes the changes in order on one server, and shuffled and across `kill -9` on another. After each part of them,
/// every pipeline must equal its SQL. `check` sees both at the end, and so must not depend on the order.
pub fn converges(files: &[String], changes: &[Change], check: impl Fn(&Project)) {
    let seed = std::env::var("WEIR_PIPELINE_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut random, part) = (StdRng::seed_from_u64(seed), changes.len().div_ceil(4));
    let project = Project::with_pipelines(files);
    project.assert_converged("with no input");
    for (number, changes) in changes.chunks(part).enumerate() {
        project.change(changes);
        project.assert_converged(&format!("after part {number} in order"));
    }
    check(&project);
    project.assert_traceable();

    let (mut project, mut changes) = (Project::with_pipelines(files), changes.to_vec());
    changes.shuffle(&mut random);
    for (number, changes) in changes.chunks_mut(part).enumerate() {
        // Fewer requests, and each stream's changes still in no order.
        changes.sort_by_key(|change| if let Change::Push(stream, _) = change { *stream } else { "" });
        let (before, after) = changes.split_at(random.random_range(0..=changes.len()));
        project.change(before);
        if number % 2 == 1 {
            std::thread::sleep(std::time::Duration::from_millis(random.random_range(0..300)));
            project.kill();
            project.start_flushing();
        }
        project.change(after);
        project.assert_converged(&format!("after part {number} shuffled with seed {seed}"));
    }
    check(&project);
}
