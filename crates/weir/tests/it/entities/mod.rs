//! The context broker, through both of its APIs.

mod binding;
mod context;
mod declaring;
mod guarding;
mod notifying;
mod piping;
mod querying;
mod storing;
mod version_two;

use serde_json::{Value, json};

use crate::support::*;

const LD: &str = "/ngsi-ld/v1";

impl Project {
    /// A null body is none.
    fn call(&self, method: &str, path: &str, headers: &[(&str, &str)], body: Value) -> (u16, Value) {
        let request = self.request(method, path);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        answer(if body.is_null() { request } else { request.json(&body) })
    }

    #[track_caller]
    fn ld(&self, method: &str, path: &str, body: Value, status: u16) -> Value {
        let (got, reply) = self.call(method, &format!("{LD}/{path}"), &[], body);
        assert_eq!(got, status, "{method} {path}: {reply}");
        reply
    }

    #[track_caller]
    fn ld_get(&self, path: &str) -> Value {
        self.ld("GET", path, Value::Null, 200)
    }

    #[track_caller]
    fn upsert(&self, entities: &[Value]) {
        let path = format!("{LD}/entityOperations/upsert/?options=update");
        let (status, reply) = self.call("POST", &path, &[], json!(entities));
        assert!([201, 204].contains(&status), "{reply}");
    }

    /// The ids that a query finds, with spaces between them and no `urn:`.
    #[track_caller]
    fn found(&self, path: &str, query: &[(&str, &str)]) -> String {
        let (status, found) = answer(self.request("GET", path).query(query));
        assert_eq!(status, 200, "{query:?}: {found}");
        let ids = found.as_array().unwrap().iter().map(|entity| entity["id"].as_str().unwrap().replace("urn:", ""));
        ids.collect::<Vec<_>>().join(" ")
    }

    fn token_as(&self, tenant: &str, role: &str) -> String {
        self.run(&["token", "create", "--tenant", tenant, "--role", role]).expect(0).out.trim().to_owned()
    }
}

/// A pump whose `flow` was observed so many seconds into 2026.
fn pump(number: usize, flow: impl Into<Value>, second: u32) -> Value {
    let flow = json!({"type": "Property", "value": flow.into(), "unitCode": "MQH", "observedAt": time(second)});
    json!({"id": format!("urn:pump:{number}"), "type": "Pump", "flow": flow})
}

fn subscription(name: &str, url: &str) -> Value {
    let (id, notification) = (format!("urn:subscription:{name}"), json!({"endpoint": {"uri": url}}));
    json!({"id": id, "type": "Subscription", "entities": [{"type": "Pump"}], "notification": notification})
}
