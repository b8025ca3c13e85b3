//! The catalog in the W3C's Data Catalog Vocabulary, with scores in its Data Quality Vocabulary, as JSON-LD.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use weir_contract::Dimension;
use weir_core::Result;
use weir_format::output::OutputFormat;
use weir_lineage::NodeKind;

use super::Product;
use crate::Session;

fn typed(value: impl serde::Serialize, data_type: &str) -> Value {
    json!({"@value": value, "@type": format!("xsd:{data_type}")})
}

fn metric(dimension: &str) -> String {
    format!("urn:weir:metric:{dimension}")
}

fn distribution(url: String, media_type: &str, how: String) -> Value {
    json!({
        "@type": "dcat:Distribution",
        "dcat:accessURL": {"@id": url},
        "dcat:mediaType": {"@id": format!("https://www.iana.org/assignments/media-types/{media_type}")},
        "dct:description": how,
    })
}

/// `ids` are those of all products, by name.
fn dataset(product @ Product { id, entry, access, .. }: &Product, ids: &BTreeMap<&str, &str>, base: &str) -> Value {
    let measurement = |(dimension, score): (&String, &Option<f64>)| {
        Some(json!({
            "@type": "dqv:QualityMeasurement",
            "dqv:isMeasurementOf": {"@id": metric(dimension)},
            "dqv:computedOn": {"@id": id},
            "dqv:value": typed((*score)?.to_string(), "decimal"),
        }))
    };
    let query = format!("POST {}, and ask for this type with Accept", json!({"query": access["sql"]}));
    let by_sql = OutputFormat::ALL.map(|it| distribution(format!("{base}/api/v1/sql"), it.media_type(), query.clone()));
    let events = distribution(format!("{base}{}", access["events"]), "text/event-stream", "Each change".to_owned());
    let streams = product.providers.iter().filter(|it| it.dataset.kind == NodeKind::Stream);
    let license =
        product.license.as_ref().map(|it| if it.starts_with("http") { json!({"@id": it}) } else { json!(it) });
    let mut dataset = json!({
        "@id": id,
        "@type": "dcat:Dataset",
        "dct:identifier": id,
        "dct:title": entry.name,
        "dct:description": entry.description,
        "dct:publisher": entry.owner.as_ref().map(|name| json!({"@type": "foaf:Agent", "foaf:name": name})),
        "dct:license": license,
        "dct:modified": product.last_arrival.map(|time| typed(time, "dateTime")),
        "dct:conformsTo": {"@type": "dct:Standard", "dct:identifier": product.contract, "dcat:version": product.version},
        "dcat:keyword": entry.tags,
        "dcat:distribution": Value::from_iter(by_sql.into_iter().chain([events])),
        "prov:wasDerivedFrom": Value::from_iter(streams.filter_map(|it| Some(json!({"@id": ids.get(it.dataset.name.as_str())?})))),
        "dqv:hasQualityMeasurement": Value::from_iter(product.scores.iter().filter_map(measurement)),
    });
    dataset.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
    dataset
}

impl Session {
    /// `base` is the address at which readers reach this server.
    pub async fn dcat(&self, base: &str) -> Result<Value> {
        let (graph, statuses, tenant) = (self.graph().await?, self.statuses().await?, &self.tenant.name);
        let streams = self.tenant.streams();
        let products: Vec<_> =
            streams.iter().map(|(_, it)| self.described(&it.snapshot(), &graph, &statuses)).collect();
        let ids = products.iter().map(|it| (it.entry.name.as_str(), it.id.as_str())).collect();
        let metrics = Dimension::ALL.map(Dimension::name).map(|name| {
            let dimension = json!({"@id": format!("urn:weir:dimension:{name}"), "@type": "dqv:Dimension", "skos:prefLabel": name});
            json!({"@id": metric(name), "@type": "dqv:Metric", "dqv:inDimension": dimension, "dqv:expectedDataType": {"@id": "xsd:decimal"}})
        });
        let catalog = json!({
            "@id": format!("urn:weir:{tenant}:catalog"),
            "@type": "dcat:Catalog",
            "dct:title": tenant,
            "dcat:dataset": Value::from_iter(products.iter().map(|it| dataset(it, &ids, base.trim_end_matches('/')))),
        });
        Ok(json!({
            "@context": {
                "dcat": "http://www.w3.org/ns/dcat#",
                "dct": "http://purl.org/dc/terms/",
                "dqv": "http://www.w3.org/ns/dqv#",
                "foaf": "http://xmlns.com/foaf/0.1/",
                "prov": "http://www.w3.org/ns/prov#",
                "skos": "http://www.w3.org/2004/02/skos/core#",
                "xsd": "http://www.w3.org/2001/XMLSchema#",
            },
            "@graph": Value::from_iter([catalog].into_iter().chain(metrics)),
        }))
    }
}
