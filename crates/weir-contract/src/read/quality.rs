//! Entries of `quality`: ODCS's library metrics, SQL rules, and Weir's own tests.

use weir_core::text;

use super::fields::{Reader, Unknown};
use crate::yaml::Node;
use crate::{Check, Comparison, Diagnostic, Dimension, Level, Object, Rule, Schedule, Severity, Span, Threshold};

const RULE_KEYS: &str = "id name description type dimension severity unit method schedule scheduler businessImpact \
    tags authoritativeDefinitions customProperties metric arguments rule validValues query engine implementation";
pub(super) const OPERATORS: &str = "mustBe mustNotBe mustBeGreaterThan mustBeGreaterOrEqualTo mustBeLessThan mustBeLessOrEqualTo \
    mustBeBetween mustNotBeBetween";
const METRICS: [&str; 5] = ["nullValues", "missingValues", "invalidValues", "duplicateValues", "rowCount"];
/// ODCS 3.0 named its metrics under `rule`.
const OLD_METRICS: [(&str, &str); 7] = [
    ("duplicateCount", "duplicateValues"),
    ("validValues", "invalidValues"),
    ("invalidCount", "invalidValues"),
    ("nullCheck", "nullValues"),
    ("nullCount", "nullValues"),
    ("missingCount", "missingValues"),
    ("countCheck", "rowCount"),
];
const DIMENSIONS: [&str; 8] =
    ["accuracy", "completeness", "conformity", "consistency", "coverage", "timeliness", "uniqueness", "validity"];

impl Reader {
    pub(super) fn quality(&mut self, node: &Node, property: Option<&str>) -> Option<Rule> {
        self.keys(node, "a quality rule", &format!("{RULE_KEYS} {OPERATORS}"), Unknown::RefusedIfMisspelt);
        self.annotations(node);
        let implied = [("query", "sql"), ("engine", "custom")].into_iter().find(|(key, _)| node.get(key).is_some());
        let is_prose = node.entries().iter().all(|(key, _)| !OPERATORS.split(' ').any(|it| key.text() == Some(it)))
            && node.get("description").is_some()
            && node.get("metric").or(node.get("rule")).is_none();
        let kind = self.choice(node, "type", &["text", "library", "sql", "custom"]).or(implied.map(|(_, kind)| kind));

        // Weir's own tests keep their operator and filter in `implementation`, where ODCS allows any key.
        let own = node.get("implementation").filter(|_| node.get_text("engine") == Some("weir"));
        let (name, mut check) = match kind.unwrap_or(if is_prose { "text" } else { "library" }) {
            "text" => return None,
            "sql" => {
                self.require(node, "an SQL rule", "query", Level::Error);
                ("sql", Check::Sql(self.literal(node, "query")?))
            }
            "custom" => {
                self.require(node, "a custom rule", "engine implementation", Level::Error);
                match own {
                    Some(test) => self.own_test(test, property.is_some())?,
                    None => {
                        let reason = format!("it is written for the engine `{}`", self.text(node, "engine")?);
                        ("custom", self.unchecked(Level::Note, node.at, reason))
                    }
                }
            }
            _ => self.metric(node, property)?,
        };

        let terms = own.unwrap_or(node);
        let percent = matches!(self.text(terms, "unit").as_deref(), Some("percent" | "%"));
        let expects_zero = check.is_best_at_zero();
        let comparison = self.comparison(terms).or_else(|| {
            let is_standard = kind != Some("custom") && node.get("rule").is_none();
            if !expects_zero || is_standard {
                let level = if expects_zero { Level::Invalid } else { Level::Error };
                self.report(
                    Diagnostic::new(level, node.at, "this rule has no operator").hint("add one, such as `mustBe: 0`"),
                );
            }
            expects_zero.then_some(Comparison::Is(0.0))
        })?;
        if percent && !expects_zero && !matches!(check, Check::Sql(_)) {
            check = self.unchecked(Level::Invalid, node.at, format!("`{name}` cannot be a percentage"));
        }
        let filter =
            self.weir_property(node).inspect(|it| self.keys(it, "`weir` on a rule", "where", Unknown::Refused));
        Some(Rule {
            label: self.text(node, "id").or_else(|| self.text(node, "name")).unwrap_or_else(|| name.to_owned()),
            description: self.text(node, "description"),
            property: property.map(str::to_owned),
            threshold: Threshold { comparison, percent },
            severity: if matches!(check, Check::Sensor(_)) { Severity::Warning } else { self.severity(node) },
            schedule: self.schedule(node),
            dimension: self.dimension(node).unwrap_or_else(|| check.usual_dimension()),
            filter: filter.or(own).and_then(|holder| self.literal(holder, "where")),
            check,
            at: node.at,
        })
    }

    /// A schedule for another scheduler than cron is that one's business.
    fn schedule(&mut self, node: &Node) -> Option<Schedule> {
        let is_cron = node.get_text("scheduler").is_none_or(|name| name.eq_ignore_ascii_case("cron"));
        let schedule = Schedule { cron: node.get_text("schedule").filter(|_| is_cron)?.to_owned(), timezone: None };
        let note = |error| Diagnostic::new(Level::Note, node.at, format!("this rule is judged per window: {error}"));
        schedule.next_after(0).map_err(|error| self.report(note(error))).ok().map(|_| schedule)
    }

    pub(super) fn unchecked(&mut self, level: Level, at: Span, reason: String) -> Check {
        self.report(Diagnostic::new(level, at, format!("this rule is not checked: {reason}")));
        Check::Unchecked(reason)
    }

    fn metric(&mut self, node: &Node, property: Option<&str>) -> Option<(&'static str, Check)> {
        let old_name = node.get_text("rule").filter(|_| node.get("metric").is_none());
        let metric = match OLD_METRICS.iter().find(|(old, _)| Some(*old) == old_name) {
            Some((_, metric)) => metric,
            None if old_name.is_some() => self.choice(node, "rule", &METRICS)?,
            None if node.get("metric").is_some() => self.choice(node, "metric", &METRICS)?,
            None => {
                let hint = format!("add `metric:` with one of {}", METRICS.join(", "));
                self.report(
                    Diagnostic::error(node.at, "this rule has no metric, so it would check nothing").hint(hint),
                );
                return None;
            }
        };
        let known = match metric {
            "missingValues" => "missingValues",
            "invalidValues" => "validValues pattern",
            "duplicateValues" => "properties",
            _ => "",
        };
        let given = node.get("arguments").inspect(|it| self.keys(it, &format!("`{metric}`"), known, Unknown::Refused));
        let arguments = given.unwrap_or(node);
        let mut cannot_run = |reason: &str| self.unchecked(Level::Invalid, node.at, format!("`{metric}` {reason}"));
        let check = match (metric, property) {
            ("rowCount", _) => Check::RowCount,
            ("duplicateValues", _) if arguments.get("properties").is_some() => {
                Check::DuplicateValues(self.texts(arguments, "properties"))
            }
            ("duplicateValues", Some(property)) => Check::DuplicateValues(vec![property.to_owned()]),
            ("duplicateValues", None) => cannot_run("on an object needs `arguments.properties`"),
            (_, None) => cannot_run("belongs on a property"),
            ("nullValues", _) => Check::NullValues,
            ("missingValues", _) => Check::MissingValues(match arguments.get("missingValues") {
                Some(list) => {
                    list.one_or_many().iter().map(|it| it.text().and_then(|_| self.scalar(it, metric))).collect()
                }
                None => vec![None],
            }),
            _ if arguments.get("validValues").or(arguments.get("pattern")).is_none() => {
                cannot_run("needs `arguments.validValues` or `arguments.pattern`")
            }
            _ => Check::InvalidValues {
                valid: arguments.get("validValues").map(|_| self.literals(arguments, "validValues")),
                pattern: self.pattern(arguments, "pattern"),
            },
        };
        Some((metric, check))
    }

    fn comparison(&mut self, node: &Node) -> Option<Comparison> {
        let mut given = OPERATORS.split(' ').filter_map(|operator| Some((operator, node.get(operator)?)));
        let (operator, value) = given.next()?;
        if let Some((second, value)) = given.next() {
            let diagnostic =
                Diagnostic::error(value.at, format!("a rule takes one operator, not `{operator}` and `{second}`"));
            self.report(diagnostic.hint("use `mustBeBetween`, or two rules"));
        }
        let numbers: Option<Vec<f64>> = value.one_or_many().iter().map(|it| number(it.text()?)).collect();
        Some(match (operator, numbers.as_deref().unwrap_or_default()) {
            ("mustBe", &[limit]) => Comparison::Is(limit),
            ("mustNotBe", &[limit]) => Comparison::IsNot(limit),
            ("mustBeGreaterThan", &[limit]) => Comparison::Above(limit),
            ("mustBeGreaterOrEqualTo", &[limit]) => Comparison::AtLeast(limit),
            ("mustBeLessThan", &[limit]) => Comparison::Below(limit),
            ("mustBeLessOrEqualTo", &[limit]) => Comparison::AtMost(limit),
            ("mustBeBetween", &[low, high]) if low <= high => Comparison::Between(low, high),
            ("mustNotBeBetween", &[low, high]) if low <= high => Comparison::NotBetween(low, high),
            _ => {
                let expected =
                    if operator.ends_with("Between") { "two numbers, the smaller first" } else { "a number" };
                self.error(value.at, format!("`{operator}` takes {expected}"));
                Comparison::Is(0.0)
            }
        })
    }

    fn severity(&mut self, node: &Node) -> Severity {
        match self.text(node, "severity").map(|name| name.to_lowercase()).as_deref() {
            Some("warning" | "warn" | "info" | "low" | "minor") => Severity::Warning,
            None | Some("error" | "critical" | "fatal" | "high" | "major" | "medium") => Severity::Error,
            Some(other) => {
                let message = format!("the severity `{other}` is taken as `error`");
                self.report(
                    Diagnostic::new(Level::Note, node.at, message).hint(text::suggest(other, ["warning", "error"])),
                );
                Severity::Error
            }
        }
    }

    fn dimension(&mut self, node: &Node) -> Option<Dimension> {
        let name = match self.choice(node, "dimension", &DIMENSIONS)? {
            "conformity" => "validity",
            "coverage" => "completeness",
            "validity" => {
                self.report(Diagnostic::new(
                    Level::Invalid,
                    node.at,
                    "ODCS spells the dimension `validity` as `conformity`",
                ));
                "validity"
            }
            name => name,
        };
        Dimension::ALL.into_iter().find(|dimension| dimension.name() == name)
    }

    /// Checks the property names that the object's rules mention.
    pub(super) fn rule_properties(&mut self, object: &Object) {
        for rule in &object.rules {
            let names = match &rule.check {
                Check::DuplicateValues(names) if names.is_empty() => {
                    return self.error(rule.at, "`properties` names no property");
                }
                Check::DuplicateValues(names) | Check::Order { per: names, .. } => names,
                _ => continue,
            };
            names.iter().for_each(|name| self.known_property(object, name, rule.at));
        }
    }

    pub(super) fn known_property(&mut self, object: &Object, name: &str, at: Span) {
        if object.index_of(name).is_none() {
            let hint = text::suggest(name, object.properties.iter().map(|property| property.name.as_str()));
            self.report(
                Diagnostic::error(at, format!("`{}` has no top-level property `{name}`", object.name)).hint(hint),
            );
        }
    }
}

/// A query that answers yes or no is compared as 1 or 0.
pub(super) fn number(text: &str) -> Option<f64> {
    text.parse::<f64>().ok().filter(|number| number.is_finite()).or_else(|| text.parse::<bool>().ok().map(f64::from))
}
