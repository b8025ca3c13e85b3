//! Protobuf schemas, which clients send as source or as a file's descriptor in base64.

mod decode;
mod encode;
mod evolution;
mod print;

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::FileDescriptor;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::DescriptorProto;
use protox::file::{File, FileResolver, GoogleFileResolver};
use weir_core::{Error, Result};

pub(crate) use self::evolution::obstacles;

const ROOT: &str = "weir-registered-schema.proto";

/// Serializers register no schema for these, and expect a registry to know them.
const KNOWN: [(&str, &str); 7] = [
    (
        "confluent/meta.proto",
        "package confluent; import 'google/protobuf/descriptor.proto';
         message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
         extend google.protobuf.FileOptions { Meta file_meta = 1088; }
         extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
         extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
         extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
         extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }",
    ),
    ("confluent/type/decimal.proto", DECIMAL),
    ("confluent/types/decimal.proto", DECIMAL),
    ("google/type/date.proto", "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    (
        "google/type/timeofday.proto",
        "package google.type;
         message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
    ("google/type/latlng.proto", "package google.type; message LatLng { double latitude = 1; double longitude = 2; }"),
    (
        "google/type/money.proto",
        "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
];
const DECIMAL: &str =
    "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }";

pub(crate) struct Schema(FileDescriptor);

/// Knows a schema, those that it refers to and the well-known ones, and nothing on disk.
struct Files(HashMap<String, String>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let Some(text) = self.0.get(name) else {
            return match KNOWN.iter().find(|(known, _)| *known == name) {
                Some((_, source)) => File::from_source(name, &format!("syntax = 'proto3'; {source}")),
                None => GoogleFileResolver::new().open_file(name),
            };
        };
        let Some(mut encoded) = descriptor_in(text) else { return File::from_source(name, text) };
        // Of a field that comes twice the last counts, so this renames the file and keeps options that are not known.
        prost_reflect::prost::encoding::string::encode(1, &name.to_owned(), &mut encoded);
        File::decode_file_descriptor_proto(&encoded[..]).map_err(protox::Error::new)
    }
}

/// Source is never base64: it has a `;` or a brace.
fn descriptor_in(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.trim()).ok().filter(|bytes| !bytes.is_empty())
}

impl Schema {
    pub fn parse(text: &str, referenced: &[(&str, &str)]) -> Result<Self> {
        let files = || referenced.iter().copied().chain([(ROOT, text)]);
        files().try_for_each(|(_, text)| weir_exchange::check_protobuf_nesting(text))?;
        let files = Files(files().map(|(name, text)| (name.to_owned(), text.to_owned())).collect());
        let mut compiler = protox::Compiler::with_file_resolver(files);
        // The debug form has the line and column.
        compiler.open_file(ROOT).map_err(|cause| {
            let error = Error::invalid(format!("{cause:?}").replacen(&format!("{ROOT}:"), "line ", 1));
            if cause.is_file_not_found() {
                error.hint("register that file, and name it in `references`")
            } else {
                error
            }
        })?;
        let file = compiler.descriptor_pool().get_file_by_name(ROOT);
        file.map(Self).ok_or_else(|| Error::internal("the file was not compiled"))
    }

    pub fn name(&self) -> Option<String> {
        self.0.messages().next().map(|message| message.full_name().to_owned())
    }

    pub fn canonical(&self) -> Vec<u8> {
        // Some compilers fill these in, and some do not.
        fn forget_json_names(message: &mut DescriptorProto) {
            message.field.iter_mut().for_each(|field| field.json_name = None);
            message.nested_type.iter_mut().for_each(forget_json_names);
        }
        let mut file = self.0.file_descriptor_proto().clone();
        file.source_code_info = None;
        file.syntax.take_if(|syntax| syntax == "proto2");
        file.message_type.iter_mut().for_each(forget_json_names);
        file.encode_to_vec()
    }

    /// `text` is what this was parsed from.
    pub fn written(&self, text: &str, as_descriptor: bool) -> String {
        match (descriptor_in(text).is_some(), as_descriptor) {
            (true, false) => print::file(self.0.file_descriptor_proto()),
            (false, true) => BASE64_STANDARD.encode(self.0.encode_to_vec()),
            _ => text.to_owned(),
        }
    }
}
