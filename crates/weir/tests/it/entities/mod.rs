//! The context broker, through both of its APIs.

mod storing;

use serde_json::{Value, json};

use crate::support::*;

const LD: &str = "/ngsi-ld/v1";

impl Project {
    /// A null body is none.
    fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let request = self.request(method, path);
        answer(if body.is_null() { request } else { request.json(&body) })
    }

    #[track_caller]
    fn ld(&self, method: &str, path: &str, body: Value, status: u16) -> Value {
        let (got, reply) = self.call(method, &format!("{LD}/{path}"), body);
        assert_eq!(got, status, "{method} {path}: {reply}");
        reply
    }

    #[track_caller]
    fn ld_get(&self, path: &str) -> Value {
        self.ld("GET", path, Value::Null, 200)
    }

    #[track_caller]
    fn upsert(&self, entities: &[Value]) {
        let (status, reply) =
            self.call("POST", &format!("{LD}/entityOperations/upsert/?options=update"), json!(entities));
        assert!([201, 204].contains(&status), "{reply}");
    }
}

/// A pump whose `flow` was observed so many seconds into 2026.
fn pump(number: usize, flow: impl Into<Value>, second: u32) -> Value {
    let flow = json!({"type": "Property", "value": flow.into(), "unitCode": "MQH", "observedAt": time(second)});
    json!({"id": format!("urn:pump:{number}"), "type": "Pump", "flow": flow})
}
