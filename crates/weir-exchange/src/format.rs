//! The formats, by the names that users type.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde_json::Value;
use weir_core::{Error, ErrorKind, Result, text};

macro_rules! formats {
    ($formats:ident { $($variant:ident = $name:literal),+ }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $formats {
            $($variant),+
        }

        impl $formats {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),+
                }
            }
        }

        impl FromStr for $formats {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self> {
                Self::ALL.iter().copied().find(|format| format.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
                    Error::new(ErrorKind::UnsupportedFormat, format!("`{name}` is not a known format"))
                        .hint(text::suggest(name, [$($name),+]))
                })
            }
        }

        impl fmt::Display for $formats {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}

formats!(ImportFormat {
    JsonSchema = "jsonschema",
    Avro = "avro",
    Protobuf = "protobuf",
    Sql = "sql",
    GreatExpectations = "gx",
    Dbt = "dbt"
});
formats!(ExportFormat { JsonSchema = "jsonschema", Avro = "avro", Protobuf = "protobuf", Sql = "sql" });

impl ImportFormat {
    /// By the file's extension and, for `.json`, its top-level keys.
    pub fn guess(file_name: &str, text: &str) -> Option<Self> {
        match Path::new(file_name).extension()?.to_str()?.to_lowercase().as_str() {
            "avsc" => Some(Self::Avro),
            "proto" => Some(Self::Protobuf),
            "sql" | "ddl" => Some(Self::Sql),
            "yml" | "yaml" => Some(Self::Dbt),
            "json" => {
                let root: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
                let signs = [
                    ("expectations", Self::GreatExpectations),
                    ("$schema properties $defs definitions $ref items allOf", Self::JsonSchema),
                    ("fields", Self::Avro),
                ];
                let first = root.get(0).unwrap_or(&root);
                signs.into_iter().find(|(keys, _)| keys.split(' ').any(|key| first.get(key).is_some())).map(|it| it.1)
            }
            _ => None,
        }
    }
}
