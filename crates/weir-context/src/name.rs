use std::borrow::Borrow;
use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

const MOST_SHARED: usize = 8192;

/// The name of a type or an attribute, as the core `@context` alone would write it: a short term, or else an IRI.
/// Equal names share their text behind one thin pointer, since a million entities have a few dozen between them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Name(Arc<Box<str>>);

impl Name {
    /// What follows the last `#` or `/` of an IRI.
    pub fn local(&self) -> &str {
        self.0.rsplit(['#', '/']).next().filter(|local| !local.is_empty()).unwrap_or(&self.0)
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        thread_local!(static SHARED: RefCell<HashSet<Name>> = RefCell::default());
        SHARED.with_borrow_mut(|shared| share(shared, text, || Self(Arc::new(text.into()))))
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(String::deserialize(deserializer)?.as_str().into())
    }
}

/// An entity's types or scopes. Equal lists are shared too.
pub(crate) fn shared_list(names: Vec<Name>) -> Arc<[Name]> {
    thread_local!(static SHARED: RefCell<HashSet<Arc<[Name]>>> = RefCell::default());
    SHARED.with_borrow_mut(|shared| share(shared, &names[..], || names.clone().into()))
}

fn share<T: Borrow<K> + Clone + Eq + Hash, K: Eq + Hash + ?Sized>(
    shared: &mut HashSet<T>,
    key: &K,
    make: impl FnOnce() -> T,
) -> T {
    shared.get(key).cloned().unwrap_or_else(|| {
        if shared.len() == MOST_SHARED {
            shared.clear();
        }
        let made = make();
        shared.insert(made.clone());
        made
    })
}
