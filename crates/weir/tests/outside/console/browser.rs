//! Debian's Chromium, headless, through its WebDriver server.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::support::*;

pub struct Browser {
    driver: Child,
    http: Client,
    /// Of the WebDriver session.
    url: String,
    console: String,
}

impl Browser {
    /// At the overview, as the admin.
    pub fn signed_in(project: &Project) -> Self {
        let mut driver =
            Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn().expect("chromedriver");
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines().map(Result::unwrap);
        let port =
            lines.find_map(|line| Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned()));
        std::thread::spawn(move || lines.count());
        let http = Client::builder().tls_certs_only([]).no_proxy().timeout(None).build().unwrap();
        let (url, console) =
            (format!("http://127.0.0.1:{}/session", port.unwrap()), format!("{}/console", project.url));
        let mut browser = Self { driver, http, url, console };
        // Chromium's sandbox refuses to run as root, as these tests do.
        let arguments =
            ["--headless", "--no-sandbox", "--no-proxy-server", "--disable-dev-shm-usage", "--window-size=1400,1000"];
        let wanted = json!({"goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "WARNING"}, "timeouts": {"implicit": 30_000}});
        let session = browser.call("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.url = format!("{}/{}", browser.url, session["sessionId"].as_str().unwrap());
        browser.open("");
        browser.fill("[name=token]", &project.token);
        browser.press("Sign in");
        browser
    }

    #[track_caller]
    fn call(&self, command: &str, body: Value) -> Value {
        let (status, mut reply) = answer(self.http.post(format!("{}{command}", self.url)).json(&body));
        assert_eq!(status, 200, "{command} {body}: {}", reply["value"]["message"]);
        reply["value"].take()
    }

    #[track_caller]
    fn find(&self, using: &str, value: &str) -> Value {
        self.call("/element", json!({"using": using, "value": value}))
    }

    #[track_caller]
    fn act(&self, element: &Value, action: &str, body: Value) {
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.call(&format!("/element/{id}/{action}"), body);
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    pub fn open(&self, page: &str) {
        self.call("/url", json!({"url": format!("{}/{page}", self.console)}));
    }

    /// Does something that loads another page, and waits for that.
    pub fn leaving(&self, action: impl FnOnce()) {
        self.evaluate("window.isLeft = true");
        action();
        eventually("the next page", || {
            (self.evaluate("!window.isLeft && document.readyState == 'complete'") == true).then_some(())
        });
    }

    /// The button or the link that has this text.
    #[track_caller]
    pub fn press(&self, label: &str) {
        let element = self.find("xpath", &format!("//*[self::a or self::button][normalize-space() = '{label}']"));
        self.leaving(|| self.act(&element, "click", json!({})));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(&self.find("css selector", selector), "click", json!({}));
    }

    /// For a file's field, `keys` are its path.
    #[track_caller]
    pub fn type_in(&self, selector: &str, keys: &str) {
        self.act(&self.find("css selector", selector), "value", json!({"text": keys}));
    }

    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        self.act(&self.find("css selector", selector), "clear", json!({}));
        self.type_in(selector, text);
    }

    /// Edits the page's text area.
    pub fn replace(&self, old: &str, new: &str) {
        let text = self.evaluate("document.querySelector('textarea').value");
        assert!(text.as_str().unwrap().contains(old), "no `{old}` in {text}");
        self.fill("textarea", &text.as_str().unwrap().replace(old, new));
    }

    /// From the element's middle, to the right.
    pub fn drag(&self, selector: &str, pixels: u32) {
        let steps = json!([
            {"type": "pointerMove", "origin": self.find("css selector", selector), "x": 0, "y": 0},
            {"type": "pointerDown", "button": 0},
            {"type": "pointerMove", "origin": "pointer", "x": pixels, "y": 0},
            {"type": "pointerUp", "button": 0},
        ]);
        self.call("/actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": steps}]}));
    }

    pub fn text(&self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn shows(&self, text: &str) {
        assert!(self.text().contains(text), "no `{text}` in\n{}", self.text());
    }

    /// What the browser's own console has complained of since this was last asked.
    pub fn complaints(&self) -> Vec<String> {
        let entries = self.call("/se/log", json!({"type": "browser"}));
        entries.as_array().unwrap().iter().map(|entry| entry["message"].to_string()).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let complaints = if std::thread::panicking() { Vec::new() } else { self.complaints() };
        let _ = self.http.delete(&self.url).send();
        let _ = self.driver.kill();
        let _ = self.driver.wait();
        assert_eq!(complaints, [""; 0]);
    }
}
