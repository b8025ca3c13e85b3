//! The settings `partner` and `deliveries`.

use super::fields::{Reader, Unknown};
use crate::yaml::Node;
use crate::{Deadline, Diagnostic, Level, Object, Type, Zone, is_partner_name};

impl Reader {
    pub(super) fn partner_property(&mut self, node: &Node, object: &Object) -> Option<String> {
        let is_name = |data_type: &Type| matches!(data_type, Type::String | Type::Integer(_));
        let name = self.typed_property(node, "partner", object, "a string or an integer", is_name)?;
        let property = &object.properties[object.index_of(&name)?];
        if !property.required || property.context.is_some() {
            let diagnostic = Diagnostic::error(property.at, format!("each record must say its partner in `{name}`"));
            self.report(diagnostic.hint("set `required: true` on it, and do not copy it from an entity"));
        }
        Some(name)
    }

    pub(super) fn deliveries(&mut self, node: &Node, zone: Zone) -> Vec<Deadline> {
        let entries = node.get("deliveries").map_or(&[][..], Node::one_or_many);
        let deadline = |entry: &Node| {
            self.keys(entry, "a delivery", "from by timezone days except", Unknown::Refused);
            let name = |name: &str| is_partner_name(name).then(|| name.to_owned());
            let from = self.each(entry, "from", "partners' names, of letters, digits, `_`, `-` and `.`", name);
            if self.literals(entry, "by").is_empty() {
                self.report(Diagnostic::new(Level::Error, entry.at, "a delivery needs `by`, such as '23:00'"));
            }
            let by = self.each(entry, "by", "times of day from 00:00 to 23:59", Deadline::time_named);
            Deadline { from, by, calendar: self.calendar_in(entry, zone) }
        };
        entries.iter().map(deadline).collect()
    }
}
