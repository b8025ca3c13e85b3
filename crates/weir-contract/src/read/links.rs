//! The settings `entity` and `context`.

use super::fields::{self, Reader};
use crate::yaml::Node;
use crate::{Check, ContextSource, Diagnostic, Level, Link, Object, Type, Unknown};

impl Reader {
    pub(super) fn binding(&mut self, node: &Node, object: &Object) -> Option<Link> {
        self.keys(node, "`entity`", "type id prefix", fields::Unknown::Refused);
        self.require(node, "`entity`", "type", Level::Error);
        if node.get("id").is_none() && object.index_of("id").is_none() {
            let error = Diagnostic::error(node.at, "`entity` needs to know which property holds each entity's id");
            self.report(error.hint("name it, as in `id: device_id`"));
        }
        self.link(node, object)
    }

    pub(super) fn context_source(&mut self, node: &Node, object: &Object) -> Option<ContextSource> {
        self.keys(node, "`context`", "type id prefix unknown", fields::Unknown::Refused);
        self.require(node, "`context`", "type id", Level::Error);
        let chosen = self.choice(node, "unknown", &Unknown::ALL.map(Unknown::name));
        let unknown = Unknown::ALL.into_iter().find(|it| Some(it.name()) == chosen).unwrap_or(Unknown::Quarantine);
        Some(ContextSource { link: self.link(node, object)?, unknown })
    }

    fn link(&mut self, node: &Node, object: &Object) -> Option<Link> {
        let fits = |it: &Type| matches!(it, Type::String | Type::Integer(_) | Type::Any);
        let id = self.typed_property(node, "id", object, "a string or an integer", fits);
        let is_name = |text: &str| !text.is_empty() && !text.contains(char::is_whitespace);
        let name = |text: &str| is_name(text).then(|| text.to_owned());
        Some(Link {
            entity_type: self.converted(node, "type", "a name with no spaces, such as Device", name)?,
            id: id.unwrap_or("id".to_owned()),
            prefix: self.converted(node, "prefix", "text with no spaces", name).unwrap_or_default(),
        })
    }

    pub(super) fn context_path(&mut self, node: &Node) -> Option<String> {
        let path = |text: &str| text.split('.').all(|step| !step.is_empty()).then(|| text.to_owned());
        self.converted(node, "context", "names with dots between them, such as controlledAsset.name", path)
    }

    /// Checks the links against the rest of their object.
    pub(super) fn link_places(&mut self, object: &Object) {
        let settings = &object.settings;
        let roles = object.links().map(|link| &link.id).chain(&settings.time).chain(&settings.version);
        let roles: Vec<_> = roles.filter_map(|name| object.index_of(name)).chain(object.key.clone()).collect();
        for (column, top) in object.properties.iter().enumerate() {
            if top.context.is_some() && settings.context.is_none() {
                let error = Diagnostic::error(top.at, format!("`{}` has no entity to be copied from", top.name));
                self.report(error.hint("give its object a setting such as `context: {type: Device, id: device_id}`"));
            } else if top.context.is_some() && (roles.contains(&column) || top.unique) {
                self.error(top.at, format!("`{}` says which record this is, so it cannot be copied in", top.name));
            }
        }
        for (path, nested) in object.paths().into_iter().filter(|(path, it)| *path != it.name) {
            if nested.context.is_some() {
                self.error(nested.at, format!("`context` is for top-level properties, and `{path}` is not one"));
            }
        }
        // An NGSI write is answered before a repeat could be known.
        let properties = object.properties.iter().enumerate().filter(|(it, own)| own.unique && object.key != [*it]);
        let rules = object.rules.iter().filter(|it| matches!(it.check, Check::DuplicateValues(_)));
        let rules = rules.filter(|it| it.threshold.allows_none() && it.severity == crate::Severity::Error);
        let mut repeats = properties.map(|(_, it)| it.at).chain(rules.map(|it| it.at));
        if let Some(at) = repeats.next().filter(|_| settings.entity.is_some()) {
            let error = Diagnostic::error(at, "a stream that is bound to entities can refuse repeats of its key alone");
            self.report(error.hint("watch for others with `duplicateValues` and `severity: warning`"));
        }
    }
}
