//! The context broker against published examples and FIWARE's clients.

mod clients;
mod examples;

use std::collections::BTreeMap;

use serde_json::Value;
use weir_context::vocabulary;

use crate::corpus;

fn json_in(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(corpus(&format!("ngsi/{name}"))).unwrap()).unwrap()
}

#[test]
fn the_core_vocabulary_is_the_published_one() {
    let published = json_in("contexts/ngsi-ld-core-context-v1.9.jsonld")["@context"].take();
    let iri = |definition: &Value| {
        let written = definition.get("@id").unwrap_or(definition).as_str().unwrap();
        let expanded =
            written.split_once(':').and_then(|(prefix, rest)| Some(format!("{}{rest}", published[prefix].as_str()?)));
        expanded.unwrap_or(written.to_owned())
    };
    let terms = published.as_object().unwrap().iter().filter(|(term, _)| !term.starts_with('@'));
    let terms: BTreeMap<_, _> = terms.map(|(term, definition)| (term.as_str(), iri(definition))).collect();
    assert_eq!(vocabulary::terms().map(|(term, iri)| (term, iri.to_owned())).collect::<BTreeMap<_, _>>(), terms);
    assert_eq!(published["@vocab"], vocabulary::DEFAULT);
}
