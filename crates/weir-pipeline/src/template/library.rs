//! The templates that a tenant can use: the built-in ones, and its own.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use include_dir::{Dir, include_dir};
use weir_core::{Error, ErrorKind, Result, text};

use super::Template;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");

static BUILT_IN: LazyLock<Library> = LazyLock::new(|| {
    let mut library = Library { templates: BTreeMap::new() };
    for file in FILES.files() {
        library.add(Template::parse(file.contents_utf8().unwrap_or_default()).expect("a built-in template"));
    }
    library
});

#[derive(Debug, Clone)]
pub struct Library {
    templates: BTreeMap<String, Arc<Template>>,
}

impl Library {
    pub fn built_in() -> &'static Self {
        &BUILT_IN
    }

    /// Takes the place of any template of that name, so that a new built-in one never breaks a project.
    pub fn add(&mut self, template: Template) {
        self.templates.insert(template.name.clone(), Arc::new(template));
    }

    pub fn get(&self, name: &str) -> Result<&Template> {
        self.templates.get(name).map(Arc::as_ref).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("there is no template `{name}`"))
                .hint(text::suggest(name, self.templates.keys().map(String::as_str)))
        })
    }

    /// The templates that have every word, those with them in the name first, then in the tags.
    pub fn search(&self, words: &str) -> Vec<&Template> {
        // So that `roll-up` finds `rollup`.
        let folded = |text: &str| text.to_lowercase().replace(['-', '_'], "");
        let words: Vec<_> = words.split_whitespace().map(folded).collect();
        let distance = |template: &Template| -> Option<usize> {
            let places = [&template.name, &template.tags.join(" "), &template.description].map(|place| folded(place));
            words.iter().map(|word| places.iter().position(|place| place.contains(word))).sum()
        };
        let mut found: Vec<_> = self.templates.values().filter_map(|it| Some((distance(it)?, &**it))).collect();
        found.sort_by_key(|(distance, _)| *distance);
        found.into_iter().map(|(_, template)| template).collect()
    }
}
