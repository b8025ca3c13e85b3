//! Contracts for `weir check`, and its reports.

use serde_json::Value;

use super::{Project, Ran, run};

/// A contract with these top-level entries, such as `schema: [...]`.
pub fn contract_of(entries: &[&str]) -> String {
    format!("apiVersion: v3.2.0\nkind: DataContract\nid: c\nversion: 1.0.0\nstatus: active\n{}\n", entries.join("\n"))
}

impl Project {
    /// Runs `weir check` with a JSON report. `arguments` are split at spaces.
    pub fn check(&self, arguments: &str) -> Ran {
        self.check_with(arguments, &[])
    }

    pub fn check_with(&self, arguments: &str, variables: &[(&str, &str)]) -> Ran {
        let mut command = self.command(&["check", "--format", "json"]);
        run(command.args(arguments.split(' ')).envs(variables.iter().copied()), b"")
    }

    pub fn json_lines(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Ran {
    /// Each rule of a report that did not pass, as `object.property rule verdict violations`.
    #[track_caller]
    pub fn broken_rules(&self) -> Vec<String> {
        let describe = |rule: &Value| {
            let place: Vec<_> = [&rule["object"], &rule["property"]].into_iter().filter_map(Value::as_str).collect();
            let [name, verdict] = ["rule", "verdict"].map(|key| rule[key].as_str().unwrap());
            format!("{} {name} {verdict} {}", place.join("."), rule["violations"])
        };
        self.json()["rules"].as_array().unwrap().iter().filter(|rule| rule["verdict"] != "pass").map(describe).collect()
    }

    #[track_caller]
    pub fn hides(self, secret: &str) -> Self {
        assert!(!self.out.contains(secret) && !self.err.contains(secret), "`{secret}` shows in {self:?}");
        self
    }
}
