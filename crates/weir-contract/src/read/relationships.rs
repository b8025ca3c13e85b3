//! Foreign keys, written `object.property` or `[file#]schema/ID/properties/ID`.

use super::fields::{Reader, Unknown};
use crate::yaml::Node;
use crate::{Check, Diagnostic, Dimension, Level, Object, Reference, Rule};

impl Reader {
    pub(super) fn relationships(&mut self, nodes: &[Node], objects: &mut [Object]) {
        for (index, node) in nodes.iter().enumerate() {
            let on_properties = node.get_items("properties").iter().map(|it| (it, it.get_text("name")));
            for (holder, property) in on_properties.chain([(node, None)]) {
                for relationship in self.list(holder, "relationships") {
                    let rules = self.relationship(relationship, property, &objects[index], objects);
                    objects[index].rules.extend(rules);
                }
            }
        }
    }

    fn relationship(&mut self, node: &Node, property: Option<&str>, owner: &Object, objects: &[Object]) -> Vec<Rule> {
        self.keys(node, "a relationship", "id type from to customProperties", Unknown::RefusedIfMisspelt);
        self.choice(node, "type", &["foreignKey"]);
        self.require(node, "a relationship", if property.is_some() { "to" } else { "from to" }, Level::Error);
        if let (Some(_), Some(from)) = (property, node.get("from")) {
            self.report(Diagnostic::new(Level::Invalid, from.at, "a relationship on a property takes no `from`"));
        }
        let targets = self.texts(node, "to");
        let checks = match property {
            // On a property, each target is a key of its own.
            Some(name) => {
                let from = Reference { file: None, object: owner.name.clone(), properties: vec![name.to_owned()] };
                targets.chunks(1).map(|to| foreign_key(owner, from.clone(), resolve(to, objects)?)).collect()
            }
            None => {
                let from = resolve(&self.texts(node, "from"), objects);
                vec![from.and_then(|from| foreign_key(owner, from, resolve(&targets, objects)?))]
            }
        };
        let label = node.get_text("id").unwrap_or("foreignKey");
        let rule = |check: Result<Check, String>| {
            let check = check.unwrap_or_else(|reason| self.unchecked(Level::Note, node.at, reason));
            Rule {
                property: property.map(str::to_owned),
                ..Rule::implied(label, check, Dimension::Consistency, node.at)
            }
        };
        checks.into_iter().map(rule).collect()
    }
}

fn foreign_key(owner: &Object, from: Reference, to: Reference) -> Result<Check, String> {
    if from.file.is_some() || from.object != owner.name {
        return Err(format!("`from` names `{}`, but the relationship stands on `{}`", from.object, owner.name));
    }
    if from.properties.len() != to.properties.len() {
        return Err("`from` and `to` list different numbers of properties".to_owned());
    }
    Ok(Check::ForeignKey { from: from.properties, to })
}

/// The object and the property in a reference that has no file.
pub(crate) fn split_reference(path: &str) -> Option<(&str, &str)> {
    match path.trim_start_matches('/').split('/').collect::<Vec<_>>()[..] {
        ["schema", object, "properties", property] => Some((object, property)),
        [shorthand] => shorthand.split_once('.'),
        _ => None,
    }
}

/// Joins the parts of a key into one reference. Within this contract, ids become names.
fn resolve(parts: &[String], objects: &[Object]) -> Result<Reference, String> {
    let mut whole: Option<Reference> = None;
    for part in parts {
        let (file, path) = part.split_once('#').map_or((None, part.as_str()), |(file, path)| (Some(file), path));
        let (object, property) =
            split_reference(path).ok_or_else(|| format!("`{part}` does not name a top-level property"))?;
        let whole = whole.get_or_insert_with(|| Reference {
            file: file.filter(|file| !file.is_empty()).map(str::to_owned),
            object: object.to_owned(),
            properties: Vec::new(),
        });
        if whole.object != object {
            return Err("the parts of a key must belong to one object".to_owned());
        }
        whole.properties.push(property.to_owned());
    }
    let whole = whole.ok_or("it names no property")?;
    if whole.file.is_some() { Ok(whole) } else { whole.named_in(objects) }
}

impl Reference {
    /// The same reference by names alone, given the objects of the contract that it points into.
    pub fn named_in<'a>(&self, objects: impl IntoIterator<Item = &'a Object>) -> Result<Self, String> {
        let is = |wanted: &String, name: &String, id: &Option<String>| name == wanted || id.as_ref() == Some(wanted);
        let object = (objects.into_iter().find(|object| is(&self.object, &object.name, &object.id)))
            .ok_or_else(|| format!("there is no schema object `{}`", self.object))?;
        let name_of = |wanted| match object.properties.iter().find(|property| is(wanted, &property.name, &property.id))
        {
            Some(property) => Ok(property.name.clone()),
            None => Err(format!("`{}` has no property `{wanted}`", object.name)),
        };
        let properties = self.properties.iter().map(name_of).collect::<Result<_, _>>()?;
        Ok(Self { file: self.file.clone(), object: object.name.clone(), properties })
    }
}
