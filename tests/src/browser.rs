//! Headless Chromium, driven through `chromedriver`. Both are found on `PATH`.
//!
//! Elements are named by CSS selectors, and every action waits for its element.

use std::path::{Path, PathBuf};

use axum::http::Method;
use fantoccini::wd::WebDriverCompatibleCommand;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tempfile::TempDir;
use url::Url;

use crate::{Process, eventually, soon};

/// Chromium ends when this is dropped, because its pipe to the driver closes.
pub struct Browser {
    client: Client,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    /// A browser with an empty profile and a light 1280 by 900 window.
    pub async fn start() -> Self {
        let (driver, port) = soon("chromedriver", start_driver()).await;
        let profile = TempDir::new().unwrap();
        let folder = format!("--user-data-dir={}", profile.path().display());
        let mut arguments = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-dev-shm-usage",
            "--remote-debugging-pipe",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
            &folder,
        ];
        if is_root(profile.path()) {
            arguments.push("--no-sandbox");
        }
        let options = json!({ "binary": chromium(), "args": arguments });
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(
            [("goog:chromeOptions".into(), options)]
                .into_iter()
                .collect(),
        );
        let address = format!("http://127.0.0.1:{port}");
        let browser = Self {
            client: soon("Chromium", builder.connect(&address)).await.unwrap(),
            _driver: driver,
            _profile: profile,
        };
        browser.resize(1280, 900).await;
        browser
    }

    pub async fn open(&self, url: &str) {
        soon(url, self.client.goto(url)).await.unwrap();
    }

    /// Runs the body of a function in the page, and gives what it returns; a promise is awaited.
    pub async fn run(&self, script: &str) -> Value {
        let run = self.client.execute(script, Vec::new());
        soon(script, run).await.unwrap()
    }

    /// The visible text of all that the selector matches now, one element to a line.
    pub async fn text(&self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let script = format!("return {all}.map(e => e.checkVisibility() ? e.innerText : '')");
        let texts: Vec<String> = serde_json::from_value(self.run(&script).await).unwrap();
        texts.join("\n")
    }

    pub async fn until_text(&self, selector: &str, text: &str) {
        let shows = async || self.text(selector).await.contains(text);
        eventually(&format!("{text:?} in {selector}"), shows).await;
    }

    /// Clicks as a person would, once the element is there, enabled and uncovered.
    pub async fn click(&self, selector: &str) {
        let enabled = format!(":is({selector}):not(:disabled)");
        let click = async || match self.client.find(Locator::Css(&enabled)).await {
            Ok(element) => element.click().await.is_ok(),
            Err(_) => false,
        };
        eventually(&format!("{selector} to take a click"), click).await;
    }

    /// Two clicks at one place, far enough apart for the page to change between them.
    pub async fn double_click(&self, selector: &str) {
        let middle = format!(
            "const e = document.querySelector({}); if (!e || e.disabled) return null; e.scrollIntoView({{block: 'nearest'}}); \
             const r = e.getBoundingClientRect(); return r.width ? [r.x + r.width / 2, r.y + r.height / 2] : null",
            json!(selector)
        );
        eventually(selector, async || !self.run(&middle).await.is_null()).await;
        let at = self.run(&middle).await;
        for count in [1, 2] {
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({ "type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": count });
                self.dev_tools("Input.dispatchMouseEvent", event).await;
            }
            tokio::time::sleep(std::time::Duration::from_millis(400)).await;
        }
    }

    /// Replaces what is in a field, or chooses an option.
    pub async fn fill(&self, selector: &str, text: &str) {
        let script = format!(
            "const e = document.querySelector({}); if (!e) return false; e.value = {}; \
             for (const kind of ['input', 'change']) e.dispatchEvent(new Event(kind, {{ bubbles: true }})); return true",
            json!(selector),
            json!(text)
        );
        eventually(selector, async || self.run(&script).await == true).await;
    }

    pub async fn upload(&self, selector: &str, file: &Path) {
        let field = self.client.find(Locator::Css(selector)).await.unwrap();
        field.send_keys(file.to_str().unwrap()).await.unwrap();
    }

    /// Types into a field; `\n` is the Enter key.
    pub async fn type_in(&self, selector: &str, text: &str) {
        self.click(selector).await;
        let field = self.client.find(Locator::Css(selector)).await.unwrap();
        soon("typing", field.send_keys(text)).await.unwrap();
    }

    pub async fn resize(&self, width: u32, height: u32) {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.dev_tools("Emulation.setDeviceMetricsOverride", size)
            .await;
    }

    /// Sets `prefers-color-scheme`.
    pub async fn prefer_dark(&self, dark: bool) {
        let value = if dark { "dark" } else { "light" };
        let media = json!({ "features": [{ "name": "prefers-color-scheme", "value": value }] });
        self.dev_tools("Emulation.setEmulatedMedia", media).await;
    }

    /// Writes what the window shows as a PNG file.
    pub async fn screenshot(&self, path: impl AsRef<Path>) {
        let image = soon("a screenshot", self.client.screenshot()).await;
        std::fs::write(path, image.unwrap()).unwrap();
    }

    async fn dev_tools(&self, command: &str, parameters: Value) {
        let request = DevTools(json!({ "cmd": command, "params": parameters }));
        soon(command, self.client.issue_cmd(request)).await.unwrap();
    }
}

/// A command of Chromium's own protocol, for what WebDriver cannot say.
#[derive(Debug)]
struct DevTools(Value);

impl WebDriverCompatibleCommand for DevTools {
    fn endpoint(&self, base: &Url, session: Option<&str>) -> Result<Url, url::ParseError> {
        base.join(&format!("session/{}/goog/cdp/execute", session.unwrap()))
    }

    fn method_and_body(&self, _: &Url) -> (Method, Option<String>) {
        (Method::POST, Some(self.0.to_string()))
    }
}

/// It takes a port that is free for IPv6, and ends if another program has the same for IPv4.
async fn start_driver() -> (Process, String) {
    loop {
        let driver = Process::spawn("chromedriver", &["--port=0"], &[]);
        tokio::select! {
            started = driver.line("started successfully on port") => {
                let port = started.rsplit(' ').next().unwrap().trim_end_matches('.');
                return (driver, port.to_owned());
            }
            _ = driver.line("Address already in use") => {}
        }
    }
}

fn chromium() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let names = ["chromium", "chromium-browser", "google-chrome"];
    std::env::split_paths(&path)
        .flat_map(|folder| names.map(|name| folder.join(name)))
        .find(|program| program.is_file())
        .expect("chromium is not on PATH")
}

/// Chromium refuses to run its sandbox as root. `ours` is a folder that this process made.
#[cfg(unix)]
fn is_root(ours: &Path) -> bool {
    std::os::unix::fs::MetadataExt::uid(&ours.metadata().unwrap()) == 0
}

#[cfg(not(unix))]
fn is_root(_: &Path) -> bool {
    false
}
