//! The model that both APIs share. Its JSON is how changes are stored, and is neither API's form.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::query::geometry_of;
use crate::{Datum, Name, Time};

/// What the `datasetId` starts with of each instance in which Weir shows a series' quality.
pub const OWN_DATASETS: &str = "urn:weir:";
/// The attribute that sums those up.
pub const IS_SILENT: &str = "isSilent";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    #[default]
    Property,
    Relationship,
    GeoProperty,
    LanguageProperty,
    VocabProperty,
    JsonProperty,
    ListProperty,
    ListRelationship,
}

impl Kind {
    pub fn is_link(self) -> bool {
        matches!(self, Self::Relationship | Self::ListRelationship)
    }
}

/// What a change does with an attribute.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    #[default]
    Set,
    /// It goes to history alone, because the entity has a later observation.
    Late,
    Deleted,
}

/// One instance of an attribute. An entity has at most one for each name and dataset.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attribute {
    pub name: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: Kind,
    /// The value, object, language map and so on, by its kind.
    pub value: Datum,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_at: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit_code: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dataset_id: Option<Name>,
    /// Its `type` in NGSIv2, if it was written there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Name>,
    /// Sub-attributes, which NGSIv2 calls metadata.
    #[serde(default, skip_serializing_if = "is_default")]
    pub members: Members,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fate: Fate,
    /// The store sets both times. They are 0 in a change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub created_at: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub modified_at: i64,
}

// A million entities have several million of these.
const _: () = assert!(size_of::<Attribute>() <= 96);

/// A list of sub-attributes that takes one word where there are none, as on most attributes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Members(Option<Arc<Vec<Attribute>>>);

impl Deref for Members {
    type Target = [Attribute];

    fn deref(&self) -> &[Attribute] {
        self.0.as_ref().map_or(&[], |members| members)
    }
}

impl FromIterator<Attribute> for Members {
    fn from_iter<I: IntoIterator<Item = Attribute>>(members: I) -> Self {
        let members: Box<[_]> = members.into_iter().collect();
        Self((!members.is_empty()).then(|| Arc::new(members.into_vec())))
    }
}

/// Gives back spare room. `shrink_to_fit` would not: the allocator leaves a block where it is until it is half empty.
pub(crate) fn fit(attributes: &mut Vec<Attribute>) {
    if attributes.capacity() > attributes.len() {
        let mut roomy = std::mem::replace(attributes, Vec::with_capacity(attributes.len()));
        attributes.append(&mut roomy);
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Attribute {
    pub fn new(name: Name, kind: Kind, value: Datum) -> Self {
        let (observed_at, unit_code, dataset_id, label, members, fate) = Default::default();
        Self {
            name,
            kind,
            value,
            observed_at,
            unit_code,
            dataset_id,
            label,
            members,
            fate,
            created_at: 0,
            modified_at: 0,
        }
    }

    /// A value from a table, which knows nothing of IRIs, units or kinds. So those of the attribute before it stay.
    pub fn succeeding(old: Option<&Self>, name: &str, value: Datum, observed_at: Option<Time>) -> Self {
        let is_place = matches!(value, Datum::Point(..) | Datum::Json(_)) && geometry_of(&value).is_some();
        let kind = match old {
            _ if is_place => Kind::GeoProperty,
            Some(old) if old.kind.is_link() && old.value.as_str().is_some() == value.as_str().is_some() => old.kind,
            _ => Kind::Property,
        };
        match old.filter(|old| old.kind == kind) {
            Some(old) => Self { value, observed_at, ..old.clone() },
            None => {
                Self { observed_at, ..Self::new(old.map_or_else(|| name.into(), |it| it.name.clone()), kind, value) }
            }
        }
    }

    pub fn shows_quality(&self) -> bool {
        self.dataset_id.as_ref().is_some_and(|id| id.starts_with(OWN_DATASETS))
    }

    /// What deletes this instance.
    pub fn tombstone(&self) -> Self {
        let bare = Self::new(self.name.clone(), self.kind, Datum::Null);
        Self { dataset_id: self.dataset_id.clone(), fate: Fate::Deleted, ..bare }
    }

    pub fn is_deleted(&self) -> bool {
        self.fate == Fate::Deleted
    }

    pub fn has_place_of(&self, other: &Self) -> bool {
        self.name == other.name && self.dataset_id == other.dataset_id
    }

    /// Whether the two differ in nothing but when they were written.
    pub fn says_the_same(&self, other: &Self) -> bool {
        *self == Self { created_at: self.created_at, modified_at: self.modified_at, ..other.clone() }
    }

    pub fn member(&self, name: &str) -> Option<&Self> {
        self.members.iter().find(|member| &*member.name == name)
    }

    /// The ids that a relationship points to.
    pub fn targets(&self) -> Vec<Arc<str>> {
        let id = |element: Datum| match element {
            Datum::Text(id) => Some(id),
            other => other.to_json().get("object")?.as_str().map(Arc::from),
        };
        if self.kind.is_link() { self.value.elements().into_iter().filter_map(id).collect() } else { Vec::new() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entity {
    /// Rises in the order of creation. It tells apart NGSIv2 entities that share an id.
    pub serial: u64,
    pub id: Arc<str>,
    /// At least one.
    pub types: Arc<[Name]>,
    /// NGSIv2's service path is the first, and none is `/`.
    pub scopes: Arc<[Name]>,
    pub attributes: Vec<Attribute>,
    pub created_at: i64,
    pub modified_at: i64,
}

impl Entity {
    pub fn instances<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Attribute> {
        self.attributes.iter().filter(move |attribute| &*attribute.name == name)
    }

    /// The instance with no dataset, or else the first.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().filter(|it| &*it.name == name).min_by_key(|it| it.dataset_id.is_some())
    }

    /// As `attribute`, by what follows the last `#` or `/` of its name.
    pub fn attribute_by_short_name(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().filter(|it| it.name.local() == name).min_by_key(|it| it.dataset_id.is_some())
    }

    pub fn in_place_of(&self, attribute: &Attribute) -> Option<&Attribute> {
        self.attributes.iter().find(|own| own.has_place_of(attribute))
    }

    pub fn without_attributes(&self) -> Self {
        let (id, types, scopes) = (self.id.clone(), self.types.clone(), self.scopes.clone());
        Self { id, types, scopes, attributes: Vec::new(), ..*self }
    }
}
