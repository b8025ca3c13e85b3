//! A stream's contracts as the versions of its subjects.

use weir_contract::{Contract, Notation, Property, Type};
use weir_core::Result;
use weir_exchange::ExportFormat;

use crate::fault::{Answer, Fault};
use crate::schema::{Kind, Referenced, Schema, Text};
use crate::{Registry, protobuf};

/// What follows a stream's name in the name of each of its subjects.
const SUBJECTS: [(&str, Kind); 3] = [("-value", Kind::Avro), ("-protobuf", Kind::Protobuf), ("-json", Kind::Json)];

/// A contract, and when it was applied.
pub struct Revision {
    pub contract: std::sync::Arc<Contract>,
    pub applied_at: i64,
}

/// Describes records as Weir holds them, whatever names and notations they came in.
pub(crate) fn schema_of(contract: &Contract, stream: &str, kind: Kind, earlier: Option<&Schema>) -> Result<Text> {
    fn as_held(property: &mut Property) {
        (property.physical_name, property.notation) = (None, Notation::default());
        match &mut property.data_type {
            Type::Object(members) => members.iter_mut().for_each(as_held),
            Type::Array(item) | Type::Map { value: item, .. } => as_held(item),
            _ => {}
        }
    }
    let mut object = contract.object(stream)?.clone();
    object.properties.iter_mut().for_each(as_held);
    let format = match kind {
        Kind::Avro => ExportFormat::Avro,
        Kind::Protobuf => ExportFormat::Protobuf,
        Kind::Json => ExportFormat::JsonSchema,
    };
    let mut schema = weir_exchange::export_objects(format, vec![object], stream)?.text;
    if kind == Kind::Protobuf {
        let earlier = if let Some(Schema::Protobuf(earlier)) = earlier { Some(earlier) } else { None };
        schema = protobuf::Schema::parse(&schema, &[])?.numbered_after(earlier);
    }
    let text = Text { kind, schema, references: Vec::new() };
    text.parse(&Referenced::default()).map(|_| text)
}

impl Registry {
    /// Adds those of the revisions, oldest first, that the stream's subjects have not been offered yet.
    pub fn follow(&mut self, stream: &str, revisions: &[Revision]) -> Result<(), Fault> {
        for (ending, kind) in SUBJECTS {
            let subject = format!("{stream}{ending}");
            let until = self.subjects.get(&subject).and_then(|it| it.followed_until);
            let offered = revisions.iter().rposition(|it| Some(it.applied_at) == until).map_or(0, |last| last + 1);
            for Revision { contract, applied_at } in &revisions[offered..] {
                if contract.object(stream).is_ok() {
                    self.add_contract(&subject, contract, stream, kind)?;
                }
                self.change(&subject, |subject| subject.followed_until = Some(*applied_at))?;
            }
        }
        Ok(())
    }

    /// Contracts have their own rules of change. But after a client's version, one must keep the subject's promise.
    fn add_contract(&mut self, subject: &str, contract: &Contract, stream: &str, kind: Kind) -> Answer<()> {
        let latest = self.versions(subject, false).pop();
        let earlier = latest.map(|version| self.parse(self.text(version.id)?)).transpose()?;
        let offer = self.offer(schema_of(contract, stream, kind, earlier.as_ref()).map_err(Fault::invalid_schema)?)?;
        let is_unchanged = latest.is_some() && self.find(subject, &offer, false) == latest;
        let may_follow = latest.is_none_or(|version| version.contract.is_some())
            || earlier.is_some_and(|it| it.is_namesake_of(&offer.schema))
                && self.obstacles(subject, &offer, None)?.is_empty();
        if may_follow && !is_unchanged {
            self.add(subject, offer, Some(contract.version.clone()))?;
        }
        Ok(())
    }
}
