//! A headless Firefox, driven by WebDriver.

use std::net::TcpStream;
use std::path::Path;

use serde_json::{Value, json};

use super::http::{closed_port, send};
use super::tools::tool;
use super::{Running, Sandbox, eventually};

pub struct Browser {
    host: String,
    session: String,
    _driver: Running,
}

impl Browser {
    pub fn start(sandbox: &Sandbox) -> Self {
        let driver = tool("geckodriver");
        let prefix = Path::new(&driver).ancestors().nth(2).unwrap().display();
        let port = closed_port();
        let mut browser = Self {
            host: format!("127.0.0.1:{port}"),
            session: "/session".into(),
            _driver: sandbox.start(&format!(
                "env LD_LIBRARY_PATH={prefix}/lib TMPDIR=$PWD/home {driver} --port {port} --websocket-port 0 --binary {prefix}/bin/FirefoxApp/firefox"
            )),
        };
        eventually(|| TcpStream::connect(&browser.host).ok());
        // Loopback bypasses a proxy, so this one stops only Firefox's own look-ups.
        let nowhere = format!("127.0.0.1:{}", closed_port());
        let capabilities = json!({
            "moz:firefoxOptions": {"args": ["-headless"], "prefs": {"network.dns.disabled": true}},
            "proxy": {"proxyType": "manual", "httpProxy": nowhere, "sslProxy": nowhere},
        });
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": capabilities}}));
        browser.session = format!("/session/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post(&self, command: &str, body: Value) -> Value {
        let line = format!("POST {}{command}", self.session);
        let reply = send(
            &self.host,
            &line,
            &["Content-Type: application/json"],
            body.to_string().as_bytes(),
        );
        let mut answer: Value = serde_json::from_slice(&reply.body).unwrap();
        assert_eq!(reply.status, 200, "{command} {body}: {answer}");
        answer["value"].take()
    }

    pub fn visit(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    pub fn back(&self) {
        self.post("/back", json!({}));
    }

    /// The value of a JavaScript expression, or of the promise that it gives.
    #[track_caller]
    pub fn value(&self, expression: &str) -> Value {
        self.post(
            "/execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    /// What can be seen of each element that matches, and is shown.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let shown = format!(
            "[...document.querySelectorAll({selector:?})].filter(each => each.checkVisibility())"
        );
        serde_json::from_value(self.value(&format!("{shown}.map(each => each.innerText)"))).unwrap()
    }

    #[track_caller]
    fn element(&self, xpath: &str) -> String {
        let found = self.post("/element", json!({"using": "xpath", "value": xpath}));
        let id = found.as_object().unwrap().values().next().unwrap();
        format!("/element/{}", id.as_str().unwrap())
    }

    #[track_caller]
    pub fn click(&self, xpath: &str) {
        self.post(&format!("{}/click", self.element(xpath)), json!({}));
    }

    /// Replaces the field's text.
    pub fn type_into(&self, xpath: &str, text: &str) {
        let field = self.element(xpath);
        self.post(&format!("{field}/clear"), json!({}));
        self.post(&format!("{field}/value"), json!({"text": text}));
    }
}

/// Firefox would outlive a driver that is only killed.
impl Drop for Browser {
    fn drop(&mut self) {
        send(&self.host, &format!("DELETE {}", self.session), &[], b"");
    }
}
