//! Lineage against openlineage-python, networkx and rdflib.

use serde_json::{Value, json};

use crate::python;
use crate::support::*;

fn plant() -> Project {
    let rollup = "kind: Pipeline\nname: rollup\nowner: care\ndescription: By device.\n\
                  sql: select device, avg(value) as mean from readings group by 1\n";
    let project = Project::serving(&[&readings("1.0.0", 100), rollup]);
    project.push("readings", &[reading("a", 0, 1), reading("a", 1, 500)]);
    project
}

/// Gives the script `emit(job, inputs, outputs)`, which sends the events of one run.
fn with_client(project: &Project, script: &str) -> Value {
    let client = r#"
import datetime, json, os, sys, urllib.request
os.environ["no_proxy"] = "127.0.0.1"
from openlineage.client import OpenLineageClient, event_v2 as ol, facet_v2 as facets
from openlineage.client.serde import Serde
from openlineage.client.uuid import generate_new_uuid
url, token = sys.argv[1:3]
transport = {"type": "http", "url": url, "compression": "gzip", "auth": {"type": "api_key", "apiKey": token}}
client = OpenLineageClient(config={"transport": transport})

def emit(job, inputs, outputs):
    run, now = ol.Run(str(generate_new_uuid())), datetime.datetime.now().isoformat()
    for state, datasets in [(ol.RunState.START, {"inputs": inputs}), (ol.RunState.COMPLETE, {"outputs": outputs})]:
        client.emit(ol.RunEvent(eventType=state, eventTime=now, run=run, job=ol.Job("airflow", job), **datasets))

def ask(path, body=None):
    request = urllib.request.Request(url + path, body and json.dumps(body).encode(), {"Authorization": "Bearer " + token})
    return json.load(urllib.request.urlopen(request))
"#;
    python(&format!("{client}{script}"), &[&project.url, &project.token])
}

#[test]
fn the_python_client_s_events_join_the_graph_and_its_classes_take_weir_s() {
    let project = plant();
    let script = r#"
columns = facets.column_lineage_dataset
source = columns.InputField("weir", "rollup", "mean", [columns.Transformation("DIRECT", "IDENTITY")])
made = {"columnLineage": columns.ColumnLineageDatasetFacet({"load": columns.Fields([source])})}
emit("report", [ol.InputDataset("weir", "rollup")], [ol.OutputDataset("postgres://db:5432", "mart.loads", facets=made)])

def inputs(fields):
    return [columns.InputField(**{**it, "transformations": [columns.Transformation(**how) for how in it["transformations"]]}) for it in fields]
builders = {
    "sql": lambda it: facets.sql_job.SQLJobFacet(it["query"]),
    "documentation": lambda it: facets.documentation_job.DocumentationJobFacet(it["description"]),
    "ownership": lambda it: facets.ownership_job.OwnershipJobFacet([facets.ownership_job.Owner(**owner) for owner in it["owners"]]),
    "schema": lambda it: facets.schema_dataset.SchemaDatasetFacet([facets.schema_dataset.SchemaDatasetFacetFields(**field, fields=None) for field in it["fields"]]),
    "columnLineage": lambda it: columns.ColumnLineageDatasetFacet({name: columns.Fields(inputs(field["inputFields"])) for name, field in it["fields"].items()}, inputs(it["dataset"])),
}
def built(kind, named, **more):
    return kind(named["namespace"], named["name"], facets={name: builders[name](facet) for name, facet in named["facets"].items()}, **more)
def plain(value):
    if isinstance(value, dict):
        return {key: plain(member) for key, member in value.items() if not key.startswith("_")}
    return [plain(item) for item in value] if isinstance(value, list) else value
[event] = ask("/api/v1/lineage/events")
again = ol.JobEvent(
    eventTime=event["eventTime"], producer=event["producer"], job=built(ol.Job, event["job"]),
    inputs=[built(ol.InputDataset, it, inputFacets=None) for it in event["inputs"]],
    outputs=[built(ol.OutputDataset, it, outputFacets=None) for it in event["outputs"]])
print(json.dumps([plain(event), plain(Serde.to_dict(again))]))
"#;
    let events = with_client(&project, script);
    assert_eq!(events[0], events[1]);
    assert_eq!(
        events[0]["outputs"][0]["facets"]["columnLineage"]["fields"]["mean"]["inputFields"][0]["field"],
        "value"
    );
    let impact = project.run(&["impact", "readings.value", "--format", "json"]).expect(0).json();
    assert_eq!(
        json!([impact["affected"][3]["name"], impact["affected"][3]["columns"]]),
        json!(["postgres://db:5432/mart.loads", ["load"]])
    );
}

#[test]
fn centralities_equal_networkx_s_on_random_graphs() {
    let script = r#"
import networkx as nx
differences = []
for seed, (size, density) in enumerate([(1, 0), (2, 1), (12, 0.1), (25, 0.3), (40, 0.04), (60, 0.06)]):
    graph = nx.gnp_random_graph(size, density, seed=seed, directed=True)
    if seed == 5:
        graph.remove_edges_from([(a, b) for a, b in list(graph.edges) if a > b])
    for node in graph:
        emit(f"make-{node}", [ol.InputDataset("g", str(it)) for it in graph.predecessors(node)], [ol.OutputDataset("g", str(node))])
    rows = ask("/api/v1/sql", {"query": "select * from system.purity"})
    expected = {
        "degree": nx.degree_centrality(graph), "betweenness": nx.betweenness_centrality(graph),
        "closeness": nx.closeness_centrality(graph), "downstream": {it: len(nx.descendants(graph, it)) for it in graph},
    }
    assert len(rows) == size
    differences += [abs(row[name] - values[int(row["dataset"][2:])]) for row in rows for name, values in expected.items()]
print(json.dumps([len(differences), max(differences) < 1e-12]))
"#;
    assert_eq!(with_client(&Project::serving(&[]), script), json!([4 * 140, true]));
}

#[test]
fn the_catalog_is_dcat_to_an_rdf_library() {
    let project = plant();
    let validity = eventually("the scores", || {
        project.sql("select score from system.purity where dataset = 'readings'")[0][0].as_f64()
    });
    let script = r#"
import rdflib
graph = rdflib.Graph().parse(data=json.dumps(ask("/api/v1/catalog/dcat")), format="json-ld")
[row] = graph.query("""
    prefix dqv: <http://www.w3.org/ns/dqv#>
    select ?title ?source ?owner ?value where {
        [] a dcat:Catalog; dcat:dataset ?made .
        ?made dcterms:title ?title; dcterms:publisher/foaf:name ?owner; prov:wasDerivedFrom ?raw .
        ?raw a dcat:Dataset; dcterms:title ?source; dqv:hasQualityMeasurement ?measurement .
        ?measurement dqv:value ?value; dqv:isMeasurementOf/dqv:inDimension/skos:prefLabel "validity" .
    }""", initNs={name.lower(): getattr(rdflib, name) for name in ["DCAT", "DCTERMS", "FOAF", "PROV", "SKOS"]})
print(json.dumps([row.title, row.source, row.owner, float(row.value)]))
"#;
    assert_eq!(with_client(&project, script), json!(["rollup", "readings", "care", validity]));
}
