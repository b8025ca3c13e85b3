//! Renames a schema object or a top-level property in a contract's text, with every place that names it.

#[cfg(test)]
mod tests;

use serde::Serialize;
use weir_core::{Error, ErrorKind, Result, text};

use crate::edit::{ChangedLine, Editor, Inline, entry};
use crate::yaml::{self, Node};
use crate::{Check, Contract, Diagnostic, Literal, Object, Property};

pub struct Rename<'a> {
    contract: &'a Contract,
    object: &'a Object,
    property: Option<&'a Property>,
    new_name: &'a str,
}

/// One contract after a rename.
#[derive(Debug, Serialize)]
pub struct Edited {
    #[serde(skip)]
    pub text: String,
    pub changes: Vec<ChangedLine>,
    /// SQL that has the old name, as `file:line: text`. Only its author knows what each name in it means.
    pub not_updated: Vec<String>,
}

impl<'a> Rename<'a> {
    pub fn new(contract: &'a Contract, object: &str, property: Option<&str>, new_name: &'a str) -> Result<Self> {
        let object = contract.object(object)?;
        let find = |name: &str| {
            object.index_of(name).map(|index| &object.properties[index]).ok_or_else(|| {
                Error::new(ErrorKind::NotFound, format!("`{}` has no top-level property `{name}`", object.name))
                    .hint(text::suggest(name, object.properties.iter().map(|property| property.name.as_str())))
            })
        };
        let property = property.map(find).transpose()?;
        if new_name.trim().is_empty() || new_name.contains(char::is_control) || new_name.contains("${") {
            return Err(Error::invalid("a name cannot be empty, or hold a control character or a variable"));
        }
        let holds_name = |other: &Property| {
            other.name == new_name || (other.physical_name.as_deref() == Some(new_name) && Some(other) != property)
        };
        if property.is_some() && object.properties.iter().any(holds_name) {
            return Err(Error::new(ErrorKind::Conflict, format!("`{}` already has a `{new_name}`", object.name)));
        }
        Ok(Self { contract, object, property, new_name })
    }

    /// Edits the contract that declares the name, or another that may refer to it. A contract that changes gets its
    /// next major version. `is_declaring_file` judges the files that the contract's references name.
    pub fn edit(&self, contract: &Contract, is_declaring_file: &dyn Fn(&str) -> bool) -> Result<Edited> {
        let (document, is_declaring) = (&contract.document, contract.document == self.contract.document);
        let cannot = |diagnostic: Diagnostic| {
            Error::invalid(format!("cannot edit {}", document.brief(&diagnostic)))
                .hint("write it out in that place, or rename by hand with `formerly` and a higher major version")
        };
        let root = yaml::parse(&document.text).map_err(cannot)?;
        let mut editor = Editor::new(&document.text, &root);
        let points_here = |file: &str| if file.is_empty() { is_declaring } else { is_declaring_file(file) };
        for (node, object) in root.get_items("schema").iter().zip(&contract.objects) {
            if is_declaring && object.name == self.object.name {
                self.declaration(&mut editor, node);
                self.own_mentions(&mut editor, node);
            }
            for holder in holders(node) {
                self.relationships(&mut editor, holder, &points_here);
                self.whole_objects(&mut editor, holder, &points_here);
            }
        }
        if is_declaring {
            let elements = root.get_items("slaProperties").iter().filter_map(|level| level.get("element"));
            elements.chain(root.get("slaDefaultElement")).for_each(|node| self.service_level(&mut editor, node));
        }
        if let Some(version) = root.get("version").filter(|_| editor.has_edits()) {
            let prefix = if contract.version.starts_with('v') { "v" } else { "" };
            editor
                .replace(version, &format!("{prefix}{}.0.0", contract.major_version().unwrap_or(0).saturating_add(1)));
        }
        let (text, changes) = editor.finish().map_err(cannot)?;
        Ok(Edited { text, changes, not_updated: self.sql_mentions(contract, is_declaring) })
    }

    fn old_name(&self) -> &str {
        self.property.map_or(&self.object.name, |property| &property.name)
    }

    fn declaration(&self, editor: &mut Editor, object: &Node) {
        let mut properties = object.get_items("properties").iter().zip(&self.object.properties);
        let node = properties.find(|(_, it)| Some(*it) == self.property).map_or(object, |(node, _)| node);
        node.get("name").inspect(|name| editor.replace(name, self.new_name));
        let old_name = || Inline::Text(self.old_name());
        if node.get("physicalName").is_none() {
            editor.add_after(node, "name", "physicalName", &old_name());
        }
        let settings = || Inline::Map(vec![("formerly", old_name())]);
        let custom = || Inline::Map(vec![("property", Inline::Text("weir")), ("value", settings())]);
        match weir_property(node) {
            Some(weir) => match weir.get("value").and_then(|value| value.get("formerly")) {
                Some(formerly) => editor.replace(formerly, self.old_name()),
                None if entry(weir, "value").is_some() => editor.prepend(weir, "value", Some("formerly"), &old_name()),
                None => editor.add_after(weir, "property", "value", &settings()),
            },
            None if entry(node, "customProperties").is_some() => {
                editor.prepend(node, "customProperties", None, &custom());
            }
            None => editor.add_after(node, "name", "customProperties", &Inline::List(Box::new(custom()))),
        }
    }

    /// Settings and arguments that name a property of their own object.
    fn own_mentions(&self, editor: &mut Editor, object: &Node) {
        const SETTINGS: &str =
            "time series version partitionBy partner entity/id context/id read/unpivot/name read/unpivot/value";
        let settings = weir_property(object).and_then(|weir| weir.get("value"));
        let mut lists: Vec<_> =
            SETTINGS.split(' ').filter_map(|path| path.split('/').try_fold(settings?, Node::get)).collect();
        for rule in holders(object).into_iter().flat_map(|holder| holder.get_items("quality")) {
            lists.extend(rule.get("arguments").unwrap_or(rule).get("properties"));
            lists.extend(["per", "by", "of", "longitude"].iter().filter_map(|key| own_test(rule)?.get(key)));
        }
        lists.into_iter().for_each(|list| self.property_names(editor, list));
    }

    fn property_names(&self, editor: &mut Editor, list: &Node) {
        let names =
            list.one_or_many().iter().filter(|name| self.property.is_some() && name.text() == Some(self.old_name()));
        names.for_each(|name| editor.replace(name, self.new_name));
    }

    fn is_object(&self, name_or_id: &str) -> bool {
        self.object.name == name_or_id || self.object.id.as_deref() == Some(name_or_id)
    }

    /// What a reference calls the object and the property from now on. `None` if it can stay, as one by id can.
    fn renamed<'b>(&'b self, object: &'b str, property: &'b str) -> Option<(&'b str, &'b str)> {
        let (named, id, renamed) = match self.property {
            Some(declared) => (property, &declared.id, (object, self.new_name)),
            None => (object, &self.object.id, (self.new_name, property)),
        };
        (self.is_object(object) && named == self.old_name() && id.as_deref() != Some(named)).then_some(renamed)
    }

    fn relationships(&self, editor: &mut Editor, holder: &Node, points_here: &dyn Fn(&str) -> bool) {
        let ends = holder.get_items("relationships").iter().flat_map(|it| [it.get("from"), it.get("to")]).flatten();
        for node in ends.flat_map(Node::one_or_many) {
            let (file, path) = split_file(node);
            let Some((object, property)) = crate::read::split_reference(path) else { continue };
            let Some((object, property)) = self.renamed(object, property).filter(|_| points_here(file)) else {
                continue;
            };
            let new_path = match path.contains('/') || object.contains('.') {
                true => {
                    format!("{}schema/{object}/properties/{property}", if path.starts_with('/') { "/" } else { "" })
                }
                false => format!("{object}.{property}"),
            };
            editor.replace(node, &with_file(file, &new_path));
        }
    }

    /// The `with` of a reconciliation, and `masterData`.
    fn whole_objects(&self, editor: &mut Editor, holder: &Node, points_here: &dyn Fn(&str) -> bool) {
        let settings = weir_property(holder).and_then(|weir| weir.get("value"));
        for test in holder.get_items("quality").iter().filter_map(own_test).chain(settings) {
            let Some(with) = test.get("with").or(test.get("masterData")) else { continue };
            let (file, object) = split_file(with);
            if self.is_object(object) && points_here(file) {
                test.get("property").inspect(|names| self.property_names(editor, names));
                if self.property.is_none() && self.renamed(object, "").is_some() {
                    editor.replace(with, &with_file(file, self.new_name));
                }
            }
        }
    }

    /// `node` lists elements with commas, each as `object`, `object.property` or `property`.
    fn service_level(&self, editor: &mut Editor, node: &Node) {
        let (old, new) = (self.old_name(), self.new_name);
        let renamed = |element: &str| {
            if self.property.is_none() {
                let rest = element.strip_prefix(old).filter(|rest| rest.is_empty() || rest.starts_with('.'))?;
                return Some(format!("{new}{rest}"));
            }
            if element == old {
                // A bare name stands for that property in each object that has it.
                let is_shared = self.contract.objects.iter().filter(|it| it.index_of(old).is_some()).count() > 1;
                return Some(if is_shared { format!("{old}, {}.{new}", self.object.name) } else { new.to_owned() });
            }
            let owner = element.strip_suffix(old)?.strip_suffix('.')?;
            let is_own = owner == self.object.name || self.object.physical_name.as_deref() == Some(owner);
            is_own.then(|| format!("{owner}.{new}"))
        };
        let elements: Vec<_> = node.text().unwrap_or_default().split(',').map(str::trim).collect();
        if elements.iter().any(|element| renamed(element).is_some()) {
            let elements: Vec<_> = elements.iter().map(|it| renamed(it).unwrap_or((*it).to_owned())).collect();
            editor.replace(node, &elements.join(", "));
        }
    }

    fn sql_mentions(&self, contract: &Contract, is_declaring: bool) -> Vec<String> {
        let mut found = Vec::new();
        for object in &contract.objects {
            let is_own = is_declaring && object.name == self.object.name;
            let of_rules = object.rules.iter().flat_map(|rule| match &rule.check {
                Check::Sql(sql) | Check::Expression(sql) => [Some(sql), rule.filter.as_ref()],
                _ => [None, rule.filter.as_ref()],
            });
            let is_stale = |sql: &&Literal| {
                has_word(&sql.text, self.old_name()) && (is_own || has_word(&sql.text, &self.object.name))
            };
            for sql in of_rules.flatten().chain(&object.settings.watch.active).filter(is_stale) {
                let line = text::clipped(&sql.text.split_whitespace().collect::<Vec<_>>().join(" "));
                found.push(contract.document.brief(&Diagnostic::error(sql.at, line)));
            }
        }
        found
    }
}

/// A schema object and all the properties within it: whatever can have `quality` and `relationships`.
fn holders(node: &Node) -> Vec<&Node> {
    let parts = ["items", "map/key", "map/value"].iter().filter_map(|path| path.split('/').try_fold(node, Node::get));
    [node].into_iter().chain(node.get_items("properties").iter().chain(parts).flat_map(holders)).collect()
}

fn weir_property(node: &Node) -> Option<&Node> {
    node.get_items("customProperties").iter().find(|it| it.get_text("property") == Some("weir"))
}

fn own_test(rule: &Node) -> Option<&Node> {
    rule.get("implementation").filter(|_| rule.get_text("engine") == Some("weir"))
}

/// The file is empty for a reference within a contract.
fn split_file(reference: &Node) -> (&str, &str) {
    let text = reference.text().unwrap_or_default();
    text.split_once('#').unwrap_or(("", text))
}

fn with_file(file: &str, path: &str) -> String {
    if file.is_empty() { path.to_owned() } else { format!("{file}#{path}") }
}

/// Whatever its case, and not as a `{placeholder}`.
fn has_word(sql: &str, word: &str) -> bool {
    let (sql, is_part) = (sql.to_lowercase(), |c: char| c.is_alphanumeric() || "_{}".contains(c));
    let stands_alone =
        |(at, found): (usize, &str)| !sql[..at].ends_with(is_part) && !sql[at + found.len()..].starts_with(is_part);
    sql.match_indices(&word.to_lowercase()).any(stands_alone)
}
