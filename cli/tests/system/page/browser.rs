//! A page in headless Chromium, driven through its DevTools pipe.

use std::{
    io::{self, BufRead, BufReader, PipeWriter, Write},
    path::Path,
    sync::mpsc::{self, Receiver},
    thread,
};

use command_fds::{CommandFdExt, FdMapping};
use serde_json::{Value, json};

use crate::support::{DEADLINE, Process, User};

const FLAGS: &str = "--headless --remote-debugging-pipe --window-size=1400,1000 --disable-gpu --disable-quic \
    --no-first-run --disable-background-networking --disable-component-update --disable-sync --disable-dev-shm-usage";

/// What a test's expressions can use.
const PRELUDE: &str = "
    const one = (selector) => document.querySelector(selector);
    const all = (selector) => [...document.querySelectorAll(selector)];
    const holding = (selector, text) => all(selector).find((it) => it.textContent.includes(text));";

pub struct Tab {
    commands: PipeWriter,
    messages: Receiver<Value>,
    events: Vec<Value>,
    session: Option<Value>,
    latest_id: u64,
    url: String,
    /// Before `_owner`, so that it stops before its folder goes.
    _browser: Process,
    _owner: User,
}

impl Tab {
    pub fn open(page: &Path) -> Self {
        let owner = User::alone();
        let ((their_commands, commands), (replies, their_replies)) = (io::pipe().unwrap(), io::pipe().unwrap());
        let mut command = owner.program(which::which("chromium").expect("these tests need chromium on the PATH"));
        command.args(FLAGS.split_whitespace()).arg("--host-resolver-rules=MAP * ~NOTFOUND");
        command.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        command.arg(format!("--user-data-dir={}", owner.path("profile").display())).env("HOME", owner.path(""));
        let pipes = [(their_commands.into(), 3), (their_replies.into(), 4)];
        command.fd_mappings(pipes.map(|(parent_fd, child_fd)| FdMapping { parent_fd, child_fd }).into()).unwrap();

        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            let mut messages = BufReader::new(replies).split(0).map_while(Result::ok);
            messages.try_for_each(|message| sender.send(serde_json::from_slice(&message).unwrap()))
        });
        let mut tab = Self {
            commands,
            messages,
            events: Vec::new(),
            session: None,
            latest_id: 0,
            url: format!("file://{}", page.display()),
            _browser: Process::start(&mut command),
            _owner: owner,
        };
        drop(command);
        let target = tab.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = tab.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        tab.session = Some(attached["sessionId"].take());
        for domain in ["Page", "Network", "Runtime", "Log"] {
            tab.call(&format!("{domain}.enable"), json!({}));
        }
        tab.call("Page.setLifecycleEventsEnabled", json!({"enabled": true}));
        let loader = tab.call("Page.navigate", json!({"url": tab.url}))["loaderId"].take();
        while !tab.events.iter().any(|it| it["params"]["loaderId"] == loader && it["params"]["name"] == "load") {
            let event = tab.receive();
            tab.events.push(event);
        }
        tab
    }

    fn receive(&self) -> Value {
        self.messages.recv_timeout(DEADLINE).expect("Chromium does not answer")
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.latest_id += 1;
        let mut command = json!({"id": self.latest_id, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        self.commands.write_all(format!("{command}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.receive();
            if message["id"] == self.latest_id {
                assert!(message["error"].is_null(), "{command}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    /// The value of a JavaScript expression, once the page has drawn what came before.
    #[track_caller]
    pub fn eval(&mut self, expression: &str) -> Value {
        let frames = "await new Promise(requestAnimationFrame); await new Promise(requestAnimationFrame);";
        let script = format!("(async () => {{ {PRELUDE} {frames} return {expression}; }})()");
        let mut reply =
            self.call("Runtime.evaluate", json!({"expression": script, "awaitPromise": true, "returnByValue": true}));
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply:#}\n{:#?}", self.complaints());
        reply["result"]["value"].take()
    }

    /// The text of each element that matches and is displayed.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts =
            format!("all({}).filter((it) => it.checkVisibility()).map((it) => it.textContent)", json!(selector));
        serde_json::from_value(self.eval(&texts)).unwrap()
    }

    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        self.texts(selector).join("\n")
    }

    /// Whether nothing hides or covers the middle of the element's left end.
    #[track_caller]
    pub fn shows(&mut self, selector: &str) -> bool {
        let probe = "(it, box = it.getBoundingClientRect()) =>
            it.contains(document.elementFromPoint(box.x + 5, box.y + box.height / 2))";
        self.eval(&format!("({probe})(one({}))", json!(selector))) == true
    }

    /// Scrolls to the element that an expression gives, and tells where its left edge's middle is.
    #[track_caller]
    pub fn locate(&mut self, element: &str) -> (f64, f64) {
        self.eval(&format!("{element}.scrollIntoView({{block: 'nearest', inline: 'start'}})"));
        let point = format!("((box) => [box.x, box.y + box.height / 2])({element}.getBoundingClientRect())");
        serde_json::from_value(self.eval(&point)).unwrap()
    }

    pub fn point_at(&mut self, (x, y): (f64, f64)) {
        self.call("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y}));
    }

    pub fn click_at(&mut self, (x, y): (f64, f64)) {
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Clicks the first element that matches and holds `text`.
    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        let (x, y) = self.locate(&format!("holding({}, {})", json!(selector), json!(text)));
        self.click_at((x + 5.0, y));
    }

    /// Presses keys, whose names spaces separate.
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            self.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": key}));
            self.call("Input.dispatchKeyEvent", json!({"type": "keyUp", "key": key}));
        }
    }

    #[track_caller]
    pub fn choose(&mut self, list: &str, option: &str) {
        self.eval(&format!("holding('{list} option', {}).selected = true", json!(option)));
        self.eval(&format!("one('{list}').dispatchEvent(new Event('change'))"));
    }

    /// Exceptions, and what the browser refused to do.
    fn complaints(&self) -> Vec<&Value> {
        let is_complaint = |it: &&Value| it["method"] == "Runtime.exceptionThrown" || it["method"] == "Log.entryAdded";
        self.events.iter().filter(is_complaint).collect()
    }

    /// Checks that the page had no error and asked for nothing but itself.
    #[track_caller]
    pub fn close(mut self) {
        self.eval("null");
        assert!(self.complaints().is_empty(), "{:#?}", self.complaints());
        let requests = self.events.iter().filter(|event| event["method"] == "Network.requestWillBeSent");
        assert_eq!(requests.map(|event| &event["params"]["request"]["url"]).collect::<Vec<_>>(), [&json!(self.url)]);
    }
}
