//! The examples of five Smart Data Models, in all four of their forms.

use serde_json::{Value, json};

use super::json_in;
use crate::corpus;
use crate::support::*;

const MODELS: [&str; 5] = ["AirQualityObserved", "Building", "Device", "DeviceMeasurement", "ManufacturingMachine"];
const SUBJECTS: [&str; 4] = ["Building", "Device", "Environment", "ManufacturingMachine"];

fn context_url(subject: &str) -> String {
    format!("https://raw.githubusercontent.com/smart-data-models/dataModel.{subject}/master/context.jsonld")
}

fn subject_of(model: &str) -> &str {
    SUBJECTS.into_iter().find(|subject| model.starts_with(subject)).unwrap_or("Environment")
}

fn server() -> Project {
    let file = |subject| corpus(&format!("ngsi/contexts/dataModel.{subject}.context.jsonld"));
    let preloads = SUBJECTS.map(|subject| format!("--context={}={}", context_url(subject), file(subject).display()));
    let mut project = Project::new();
    project.start_with(&["serve"].into_iter().chain(preloads.iter().map(String::as_str)).collect::<Vec<_>>());
    project
}

fn encoded(id: &Value) -> String {
    url::form_urlencoded::byte_serialize(id.as_str().unwrap().as_bytes()).collect()
}

#[test]
fn each_model_s_example_meets_the_contract_that_its_schema_gives() {
    let project = Project::new();
    for model in MODELS {
        let schema = corpus(&format!("ngsi/models/{model}/schema.json"));
        project.write("far/from/others/schema.json", std::fs::read(&schema).unwrap());
        project.write("example.json", json_in(&format!("models/{model}/example.json")).to_string());
        project.run(&["import", schema.to_str().unwrap()]).expect(0).hides("not found");
        for schema in [schema.to_str().unwrap(), "far/from/others/schema.json"] {
            project.write("c.yaml", project.run(&["import", schema]).expect(0).says(&format!("type: {model}")).out);
            let report = project.check("c.yaml example.json").json();
            let broken = report["rules"].as_array().unwrap().iter().filter(|rule| rule["verdict"] == "fail");
            // The published example has a fraction where its schema wants an integer.
            let expected = if model == "AirQualityObserved" { json!(["tsp"]) } else { json!([]) };
            assert_eq!(broken.map(|rule| rule["property"].clone()).collect::<Value>(), expected, "{schema}");
        }
    }
}

#[test]
fn ngsi_ld_examples_come_back_as_they_went_in() {
    let project = server();
    for (model, (file, form)) in
        MODELS.iter().flat_map(|it| [(it, ("example-normalized", "normalized")), (it, ("example", "simplified"))])
    {
        let mut example = json_in(&format!("models/{model}/{file}.jsonld"));
        let send = |example: &Value| {
            let request = project.request("POST", "/ngsi-ld/v1/entities").header("ngsild-tenant", form);
            answer(request.header("content-type", "application/ld+json").body(example.to_string()))
        };
        let context = context_url(subject_of(model));
        match (*model, form) {
            ("ManufacturingMachine", "simplified") => {
                assert_eq!(send(&example).0, 503, "it names a context that the corpus lacks");
                example["@context"] = json!([context]);
            }
            ("DeviceMeasurement", "normalized") => {
                assert_eq!(send(&example).0, 400, "its location is not a GeoProperty");
                example.as_object_mut().unwrap().remove("location").unwrap();
            }
            _ => {}
        }
        assert_eq!(send(&example), (201, json!("")), "{model} {file}");

        let path = format!("/ngsi-ld/v1/entities/{}?format={form}", encoded(&example["id"]));
        let link = format!("<{context}>; rel=\"http://www.w3.org/ns/json-ld#context\"");
        let get =
            |path: &str| answer(project.request("GET", path).header("ngsild-tenant", form).header("link", &link)).1;
        let mut back = get(&path);
        if (*model, form) == ("ManufacturingMachine", "simplified") {
            // The standard has a new entity read as concise, where an object with a `value` is a Property with
            // sub-attributes. Only a merge can say that its body is simplified.
            assert_eq!(get(&path.replace(form, "concise"))["installationNotes"], example["installationNotes"]);
            let merge = project.request("PATCH", &path).header("ngsild-tenant", form);
            assert_eq!(answer(merge.header("content-type", "application/ld+json").body(example.to_string())).0, 204);
            back = get(&path);
        }
        example.as_object_mut().unwrap().remove("@context");
        assert_eq!(back, example, "{model} {file}");
    }
}

#[test]
fn ngsi_v2_examples_come_back_as_they_went_in() {
    let project = server();
    for (model, (file, options)) in
        MODELS.iter().flat_map(|it| [(it, ("example-normalized", "")), (it, ("example", "keyValues"))])
    {
        let example = json_in(&format!("models/{model}/{file}.json"));
        let request = |method, path: &str| {
            project.request(method, &format!("/v2/entities{path}?options={options}")).header("fiware-service", file)
        };
        assert_eq!(answer(request("POST", "").json(&example)), (201, json!("")), "{model} {file}");
        let (_, mut back) = answer(request("GET", &format!("/{}", encoded(&example["id"]))));
        if options.is_empty() {
            drop_defaults(&mut back, &example);
        }
        assert_eq!(back, example, "{model} {file}");
    }
}

/// The normalized form always has `type` and `metadata`, which a writer may leave out.
fn drop_defaults(back: &mut Value, sent: &Value) {
    let Some(members) = back.as_object_mut() else { return };
    members.retain(|name, value| {
        sent.get(name).is_some() || !(name == "type" || (name == "metadata" && *value == json!({})))
    });
    members.iter_mut().for_each(|(name, value)| drop_defaults(value, &sent[name]));
}
