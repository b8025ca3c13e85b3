//! The service levels that data can be held to: how old its newest record may be, and how often records must come.

use super::fields::Reader;
use crate::yaml::Node;
use crate::{Check, Diagnostic, Dimension, Level, Object, Rule, Type};

impl Reader {
    pub(super) fn service_levels(&mut self, root: &Node, objects: &mut [Object]) {
        for node in self.list(root, "slaProperties") {
            let label = node.get_text("property").unwrap_or_default().to_lowercase();
            if !matches!(label.as_str(), "latency" | "ly" | "freshness" | "frequency" | "fy") {
                continue;
            }
            let written = [node.get_text("value"), node.get_text("unit")].map(Option::unwrap_or_default).concat();
            let is_frequency = matches!(label.as_str(), "frequency" | "fy");
            let Ok(age) = humantime::parse_duration(&written.replace("yr", "y")) else {
                let level = if is_frequency { Level::Note } else { Level::Invalid };
                let diagnostic = Diagnostic::new(level, node.at, format!("`{written}` is not a length of time"));
                self.report(diagnostic.hint("give `value` and a `unit` such as s, m, h, d or y"));
                continue;
            };
            let elements = node.get_text("element").or(root.get_text("slaDefaultElement"));
            if is_frequency {
                let is_meant = |it: &&mut Object| elements.is_none() || !time_properties(it, elements).is_empty();
                objects.iter_mut().filter(is_meant).for_each(|object| object.settings.watch.frequency = Some(age));
                continue;
            }
            let mut placed = false;
            for object in objects.iter_mut() {
                for property in time_properties(object, elements) {
                    placed = true;
                    object.rules.push(Rule {
                        description: node.get_text("description").map(str::to_owned),
                        property: Some(property),
                        ..Rule::implied(&label, Check::Freshness(age), Dimension::Timeliness, node.at)
                    });
                }
            }
            if !placed {
                let check = self.unchecked(Level::Note, node.at, "its `element` names no date or timestamp".to_owned());
                objects.iter_mut().take(1).for_each(|object| {
                    object.rules.push(Rule::implied(&label, check.clone(), Dimension::Timeliness, node.at));
                });
            }
        }
    }
}

/// The object's properties among the comma-separated `elements`; with none given, its event time.
fn time_properties(object: &Object, elements: Option<&str>) -> Vec<String> {
    let Some(elements) = elements else { return object.settings.time.iter().cloned().collect() };
    let is_named = |name: &str| {
        elements.split(',').map(str::trim).any(|element| {
            let owners = [Some(&object.name), object.physical_name.as_ref()];
            element == name || owners.into_iter().flatten().any(|owner| element == format!("{owner}.{name}"))
        })
    };
    let times = object.properties.iter().filter(|it| matches!(it.data_type, Type::Date | Type::Timestamp));
    times.filter(|property| is_named(&property.name)).map(|property| property.name.clone()).collect()
}
