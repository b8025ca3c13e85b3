use super::fields::{Reader, Unknown};
use crate::yaml::Node;
use crate::{Diagnostic, Level, Object, RESERVED_NAMES};

pub(super) const ELEMENT_KEYS: &str = "id name physicalName physicalType logicalType description businessName \
    deprecated synonyms authoritativeDefinitions tags customProperties properties relationships quality";

impl Reader {
    pub(super) fn object(&mut self, node: &Node) -> Object {
        let known = format!("{ELEMENT_KEYS} dataGranularityDescription context");
        self.keys(node, "a schema object", &known, Unknown::RefusedIfMisspelt);
        self.annotations(node);
        let mut object = Object {
            name: self.name(node, "a schema object"),
            id: self.text(node, "id"),
            physical_name: self.text(node, "physicalName"),
            description: self.text(node, "description"),
            at: node.get("name").unwrap_or(node).at,
            ..Object::default()
        };
        object.properties = self.properties(node, "", &mut object.rules);
        for property in object.properties.iter().filter(|it| RESERVED_NAMES.contains(&it.name.as_str())) {
            self.report(
                Diagnostic::error(property.at, format!("`{}` is a column that Weir adds", property.name))
                    .hint("give the property another `name`, and this one as its `physicalName`"),
            );
        }
        self.key(node, &mut object);
        for rule in self.list(node, "quality") {
            object.rules.extend(self.quality(rule, None));
        }
        self.rule_properties(&object);
        object.settings = self.object_settings(node, &object);
        self.sensor_places(&object);
        self.link_places(&object);
        // A record with no version could be neither older nor newer.
        if let Some(version) = object.settings.version.as_ref().and_then(|name| object.index_of(name)) {
            object.properties[version].required = true;
        }
        object
    }

    pub(super) fn name(&mut self, node: &Node, what: &str) -> String {
        let name = self.text(node, "name").unwrap_or_default();
        if name.is_empty() {
            self.error(node.at, format!("{what} needs a `name`"));
        }
        name
    }

    fn key(&mut self, node: &Node, object: &mut Object) {
        let mut parts = Vec::new();
        for (index, (node, property)) in node.get_items("properties").iter().zip(&mut object.properties).enumerate() {
            let position = self.converted(node, "primaryKeyPosition", "a whole number", |it| it.parse::<i64>().ok());
            let position = position.filter(|position| *position >= 0);
            if self.flag(node, "primaryKey") == Some(true) {
                property.required = true;
                parts.push((position.unwrap_or(i64::MAX), index));
            } else if position.is_some_and(|position| position > 0) {
                let message = "`primaryKeyPosition` does nothing without `primaryKey: true`";
                self.report(Diagnostic::new(Level::Note, property.at, message));
            }
        }
        parts.sort_unstable();
        object.key = parts.into_iter().map(|(_, index)| index).collect();
    }
}
