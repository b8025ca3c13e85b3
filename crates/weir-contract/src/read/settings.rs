//! The custom property named `weir`, on objects and on properties.

use weir_core::limits;

use super::fields::{Reader, Unknown};
use super::sensor_tests::WATCH_KEYS;
use crate::yaml::Node;
use crate::{DecimalMark, Diagnostic, Level, Mode, Object, Period, Property, ReadOptions, Settings, Type, Unpivot};

const OBJECT_KEYS: &str = "time series every retention archiveAfter stage mode version partitions partitionBy strict formerly entity context partner deliveries read";
const READ_KEYS: &str =
    "format delimiter decimal encoding rowsAfterHeader columns comment sheet missing newestFirst unpivot";

impl Reader {
    pub(super) fn weir_property<'a>(&mut self, node: &'a Node) -> Option<&'a Node> {
        let mut found = node.get_items("customProperties").iter().filter(|it| it.get_text("property") == Some("weir"));
        let first = found.next()?;
        if let Some(second) = found.next() {
            self.error(second.at, "`weir` is given twice; put all its settings in one value");
        }
        first.get("value")
    }

    pub(super) fn property_settings(&mut self, node: &Node, property: &mut Property) {
        let Some(node) = self.weir_property(node) else { return };
        self.keys(
            node,
            "`weir` on a property",
            "unit context relationship learn missing from epoch formerly",
            Unknown::Refused,
        );
        property.context = self.context_path(node);
        property.is_relationship = self.flag(node, "relationship").unwrap_or(false);
        property.learn = self.learn(node);
        property.unit = self.text(node, "unit");
        property.formerly = self.text(node, "formerly");
        property.notation.missing = self.texts(node, "missing");
        property.notation.from = self.texts(node, "from");
        property.notation.epoch_nanos = self.choice(node, "epoch", &["s", "ms", "us", "ns"]).map(|unit| match unit {
            "s" => 1_000_000_000,
            "ms" => 1_000_000,
            "us" => 1_000,
            _ => 1,
        });
        if property.notation.epoch_nanos.is_some() && property.data_type != Type::Timestamp {
            self.error(node.at, "`epoch` is for properties of type timestamp");
        }
    }

    pub(super) fn object_settings(&mut self, node: &Node, object: &Object) -> Settings {
        let Some(node) = self.weir_property(node) else { return Settings::default() };
        self.keys(node, "`weir` on a schema object", &format!("{OBJECT_KEYS} {WATCH_KEYS}"), Unknown::Refused);
        let partitions = format!("a number from 1 to {}", limits::PARTITIONS);
        let period = "a period in d, h, min or s, such as 90d";
        let time = self.typed_property(node, "time", object, "a timestamp or date", is_instant);
        let time_column = time.as_ref().and_then(|name| object.index_of(name)).or(object.time_column());
        let every =
            |text: &str| if text == "event" { Some(None) } else { humantime::parse_duration(text).ok().map(Some) };
        let zone = time_column.map(|it| object.properties[it].notation.zone).unwrap_or_default();
        let settings = Settings {
            watch: self.watch(node, zone),
            partner: self.partner_property(node, object),
            deliveries: self.deliveries(node, zone),
            time,
            series: self.property_names(node, "series", object),
            every: self.converted(node, "every", "a period such as 10s or 15m, or `event`", every).flatten(),
            retention: self.converted(node, "retention", period, Period::parse),
            archive_after: self.converted(node, "archiveAfter", period, Period::parse),
            stage: self.text(node, "stage"),
            mode: match self.choice(node, "mode", &["append", "upsert"]) {
                Some("upsert") => Mode::Upsert,
                _ => Mode::Append,
            },
            version: self.typed_property(node, "version", object, "an integer, timestamp or date", |data_type| {
                is_instant(data_type)
                    || matches!(data_type, Type::Integer(format) if format.range().1 <= i64::MAX.into())
            }),
            partitions: self.converted(node, "partitions", &partitions, |text| {
                text.parse().ok().filter(|count| (1..=limits::PARTITIONS).contains(count))
            }),
            partition_by: self.property_names(node, "partitionBy", object),
            strict: self.flag(node, "strict").unwrap_or(false),
            formerly: self.text(node, "formerly"),
            entity: node.get("entity").and_then(|entity| self.binding(entity, object)),
            context: node.get("context").and_then(|context| self.context_source(context, object)),
            read: node.get("read").map(|read| self.read_options(read, object)).unwrap_or_default(),
        };
        let key = object.key_names();
        if settings.mode == Mode::Upsert && key.is_empty() {
            let diagnostic = Diagnostic::error(node.at, "an upsert stream needs a key");
            self.report(diagnostic.hint("set `primaryKey: true` on the properties that identify a record"));
        }
        if settings.version.is_some() && settings.mode != Mode::Upsert {
            self.error(node.at, "`version` is for `mode: upsert`");
        }
        if !key.is_empty() && settings.partition_by.iter().any(|name| !key.contains(&name.as_str())) {
            self.error(node.at, "`partitionBy` must name parts of the key, so that a key always has one owner");
        }
        settings
    }

    fn property_names(&mut self, node: &Node, key: &str, object: &Object) -> Vec<String> {
        let names = self.literals(node, key);
        names.iter().for_each(|name| self.known_property(object, &name.text, name.at));
        names.into_iter().map(|name| name.text).collect()
    }

    pub(super) fn typed_property(
        &mut self,
        node: &Node,
        key: &str,
        object: &Object,
        expected: &str,
        fits: fn(&Type) -> bool,
    ) -> Option<String> {
        let name = self.literal(node, key)?;
        self.known_property(object, &name.text, name.at);
        let data_type = &object.properties[object.index_of(&name.text)?].data_type;
        if !fits(data_type) {
            self.error(name.at, format!("`{key}` must name {expected}, and `{}` is of type {data_type}", name.text));
        }
        Some(name.text)
    }

    fn unpivot(&mut self, node: &Node, object: &Object) -> Option<Unpivot> {
        self.keys(node, "`unpivot`", "name value columns", Unknown::Refused);
        self.require(node, "`unpivot`", "name value", Level::Error);
        Some(Unpivot {
            name: self.property_names(node, "name", object).pop()?,
            value: self.property_names(node, "value", object).pop()?,
            columns: self.texts(node, "columns"),
        })
    }

    fn read_options(&mut self, node: &Node, object: &Object) -> ReadOptions {
        self.keys(node, "`read`", READ_KEYS, Unknown::Refused);
        ReadOptions {
            format: self.text(node, "format"),
            delimiter: self.converted(
                node,
                "delimiter",
                "one character, `tab` or `space`",
                ReadOptions::delimiter_named,
            ),
            decimal: self.converted(node, "decimal", "`point` or `comma`", DecimalMark::named),
            encoding: self.text(node, "encoding"),
            rows_after_header: self.count(node, "rowsAfterHeader").unwrap_or(0),
            columns: self.texts(node, "columns"),
            comment: self.text(node, "comment").filter(|marker| !marker.is_empty()),
            sheet: self.text(node, "sheet"),
            missing: self.texts(node, "missing"),
            newest_first: self.flag(node, "newestFirst").unwrap_or(false),
            unpivot: node.get("unpivot").and_then(|unpivot| self.unpivot(unpivot, object)),
        }
    }
}

fn is_instant(data_type: &Type) -> bool {
    matches!(data_type, Type::Timestamp | Type::Date)
}
