//! Alerts as a real mail server, a real ntfy and the Standard Webhooks library take them.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;
use crate::{python, setting};

const READ_MAIL: &str = "
import email, email.policy, json, sys
mails = [email.message_from_binary_file(open(path, 'rb'), policy=email.policy.default) for path in sys.argv[1:]]
print(json.dumps(sorted(({**{k.lower(): str(v) for k, v in m.items()}, 'body': m.get_content()} for m in mails), key=lambda m: 'in-reply-to' in m)))
";

fn alerting(to: &str) -> Project {
    let project = Project::new();
    project.write("c0.odcs.yaml", readings("1.0.0", 500));
    let alert = "when: value > 100, title: '{device} is hot', message: '{device} is at {value} °C'";
    project.follower("hot", &format!("stream: readings, alert: {{{alert}, to: [{to}]}}"));
    project
}

/// `port` is 0 for STARTTLS, 1 for implicit TLS and 2 for plain text.
fn mail_connector(project: &Project, name: &str, port: usize, settings: &str) {
    let port = setting("WEIR_MAIL_PORTS").split(' ').nth(port).unwrap().to_owned();
    let addresses = format!("from: 'Weir <weir@plant.example>', to: [gone@plant.example, {name}@plant.example]");
    project.connector(name, "mail", &format!("host: localhost, port: {port}, {addresses}, {settings}"));
}

fn inbox(name: &str) -> Vec<Value> {
    let files = files_under(&Path::new(&setting("WEIR_MAIL_FOLDER")).join("inbox"), &format!("-{name}@plant.example"));
    python(READ_MAIL, &files.iter().map(|path| path.to_str().unwrap()).collect::<Vec<_>>()).as_array().unwrap().clone()
}

fn trust_the_mail_server(project: &mut Project) {
    project.environment = vec![("SSL_CERT_FILE", format!("{}/cert.pem", setting("WEIR_MAIL_FOLDER")))];
}

#[test]
fn mail_arrives_by_each_kind_of_connection_and_record_text_adds_no_header() {
    let mut project = alerting("starttls, implicit, plain");
    mail_connector(&project, "starttls", 0, "user: weir, password: {secret: MAIL}");
    mail_connector(&project, "implicit", 1, "tls: implicit, user: weir, password: {secret: MAIL}");
    mail_connector(&project, "plain", 2, "tls: none");
    trust_the_mail_server(&mut project);
    project.start_granting(&[("MAIL", &setting("WEIR_MAIL_PASSWORD"))], &[]);
    let device = "Öfen\r\nBcc: other@plant.example\n.\n=?utf-8?q?x?=";
    project.push("readings", &[reading(device, 1, 120), reading(device, 2, 20)]);
    for name in ["starttls", "implicit", "plain"] {
        project.connector_when(name, |it| it["delivered"] == 2);
        let [fired, resolved] = &inbox(name)[..] else { panic!("{:?}", inbox(name)) };
        assert_eq!(fired["subject"], "Öfen  Bcc: other@plant.example . = ?utf-8?q?x?= is hot");
        let body = fired["body"].as_str().unwrap().replace("\r\n", "\n");
        assert_eq!(body.trim_end(), format!("{} is at 120.0 °C", device.replace('\r', " ")));
        assert!(fired["bcc"].is_null() && fired["content-type"].as_str().unwrap().starts_with("text/plain"));
        assert!(resolved["subject"].as_str().unwrap().starts_with("Resolved: Öfen"));
        assert_eq!(resolved["in-reply-to"], fired["message-id"]);
    }
    assert!(inbox("other").is_empty());
    assert_eq!(project.count("system.deliveries where state = 'delivered' and error like 'gone@%550%'"), 6);
}

#[test]
fn mail_waits_for_a_right_login_and_a_trusted_server_and_is_never_sent_in_the_clear() {
    let mut project = alerting("login, clear, picky");
    mail_connector(&project, "login", 0, "user: weir, password: {secret: MAIL}");
    mail_connector(&project, "clear", 2, "");
    mail_connector(&project, "picky", 2, "tls: none");
    let fails_with = |project: &Project, name, complaint| {
        project.connector_when(name, |it| it["state"] == "failing" && it["last_error"].to_string().contains(complaint));
    };
    project.start_granting(&[("MAIL", "wrong-password")], &[]);
    project.push("readings", &[reading("spam", 1, 120), reading("a", 1, 120)]);
    fails_with(&project, "login", "certificate");
    fails_with(&project, "clear", "STARTTLS");
    project.connector_when("picky", |it| it["refused"] == 1 && it["delivered"] == 1);

    trust_the_mail_server(&mut project);
    project.kill();
    project.start_granting(&[("MAIL", "wrong-password")], &[]);
    fails_with(&project, "login", "refused the login with 535");
    project.kill();
    project.start_granting(&[("MAIL", &setting("WEIR_MAIL_PASSWORD"))], &[]);
    project.connector_when("login", |it| it["delivered"] == 1);
    assert_eq!([inbox("login").len(), inbox("clear").len()], [1, 0]);
}

#[test]
fn ntfy_shows_a_notice_as_plain_text_however_long() {
    let (mut project, url) = (alerting("phone"), setting("WEIR_NTFY_URL"));
    project.connector("phone", "ntfy", &format!("url: '{url}', topic: ovens, priority: 5"));
    project.start();
    project.push(
        "readings",
        &[reading("**Öfen**", 1, 120), reading("**Öfen**", 2, 20), reading(&"\"é".repeat(5000), 1, 120)],
    );
    project.connector_when("phone", |it| it["delivered"] == 3);
    let client = reqwest::blocking::Client::builder().tls_certs_only([]).no_proxy().build().unwrap();
    let kept = client.get(format!("{url}/ovens/json?poll=1")).send().unwrap().text().unwrap();
    let notices: Vec<Value> = kept.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let shown = |at: usize| json!([notices[at]["title"], notices[at]["priority"], notices[at]["content_type"]]);
    assert_eq!(
        [shown(0), shown(1)],
        [json!(["**Öfen** is hot", 5, null]), json!(["Resolved: **Öfen** is hot", 3, null])]
    );
    assert_eq!(notices[0]["message"], "**Öfen** is at 120.0 °C");
    assert!(notices[2]["attachment"].is_null() && notices[2]["message"].as_str().unwrap().starts_with("\"é\"é"));
}

#[test]
fn the_standard_webhooks_library_verifies_a_signature_by_either_key() {
    const VERIFY: &str = "
import json, sys, standardwebhooks
def verify(key):
    try:
        return standardwebhooks.Webhook(key).verify(sys.argv[1], json.loads(sys.argv[2]))['type']
    except standardwebhooks.WebhookVerificationError:
        return None
print(json.dumps([verify(key) for key in sys.argv[3:]]))
";
    let (mut project, hook) = (alerting("hook"), Receiver::new());
    let [old, new, other] = ["old0", "new0", "else"].map(|word| format!("whsec_{}", word.repeat(8)));
    project.connector("hook", "webhook", &format!("url: '{}', signing_key: {{secret: KEYS}}", hook.url("/")));
    project.start_granting(&[("KEYS", &format!("{old} {new}\n"))], &[]);
    project.push("readings", &[reading("Öfen", 1, 120)]);
    let Request { body, headers, .. } = hook.awaited(1).remove(0);
    let verdicts = python(VERIFY, &[&body, &json!(headers).to_string(), &old, &new, &other]);
    assert_eq!(verdicts, json!(["alert.firing", "alert.firing", null]));
}
