//! Which page or action answers which request.

use hyper::header::{CONTENT_DISPOSITION, HeaderValue};
use hyper::{Method, Request, StatusCode};

use super::actions::Actions;
use super::activity::Activity;
use super::commands::Run;
use super::life::{self, Life};
use super::links::Params;
use super::pages::{self, Page, Scene};
use super::reply::{Refusal, Reply, reply};
use super::stalls::Stalls;
use crate::state::Serial;
use crate::{Bytes, MemoryBackend};

const STYLE: &str = concat!(
    include_str!("assets/frame.css"),
    include_str!("assets/content.css")
);
const SCRIPT: &str = "text/javascript; charset=utf-8";

pub(super) struct Site {
    backend: MemoryBackend,
    run: Run,
    actions: Actions,
    activity: Activity,
    stalls: Stalls,
}

impl Site {
    pub fn new(backend: MemoryBackend) -> Self {
        Self {
            run: Run::new(),
            actions: Actions::new(backend.clone()),
            activity: Activity::default(),
            stalls: Stalls::new(backend.window().patience()),
            backend,
        }
    }

    pub fn sample(&mut self) {
        let window = self.backend.window();
        self.activity.sample(window.summary());
        self.stalls.sample(window.mark());
    }

    pub fn answer(&mut self, request: &Request<Bytes>) -> Reply {
        let path = request.uri().path();
        let params = Params::parse(request.uri().query().unwrap_or_default(), request.body());
        match *request.method() {
            Method::GET | Method::HEAD => asset(path).unwrap_or_else(|| self.show(path, &params)),
            Method::POST => (self.run.read(path, &params))
                .and_then(|command| self.actions.take(command, &params))
                .map_or_else(Reply::from, Reply::from),
            _ => Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "Use GET or POST.").into(),
        }
    }

    fn show(&self, path: &str, params: &Params) -> Reply {
        let window = self.backend.window();
        let scene = Scene {
            run: &self.run,
            window,
            summary: window.summary(),
            now: window.now(),
            activity: &self.activity,
            skips: self.actions.skips(),
            stalled_before: self.stalls.before(),
            own_outage: self.actions.own_outage(),
            params,
        };
        let life = || Life::of(window, &scene.summary, params.parsed("id")?);
        let message = || match params.parsed("message") {
            Some(serial) => {
                life::message(window, &scene.summary, params.parsed("id")?, Serial(serial))
            }
            None => Some(life()?.versions.swap_remove(0).envelope),
        };
        let page = match path {
            "/" => pages::overview(&scene),
            "/queue" => pages::queue(&scene),
            "/search" => pages::search(&scene),
            "/job" => life().map_or_else(Page::no_such_job, |life| pages::job(&scene, &life)),
            "/payload" => match message() {
                Some(message) => return download(message.payload),
                None => Page::no_such_job(),
            },
            _ => Page::missing("There is no such page", "Check the address."),
        };
        let html = pages::frame(&scene, &page).into_string();
        reply(page.status, "text/html; charset=utf-8", html)
    }
}

fn asset(path: &str) -> Option<Reply> {
    let (media_type, text) = match path {
        "/style.css" => ("text/css; charset=utf-8", STYLE),
        "/live.js" => (SCRIPT, include_str!("assets/live.js")),
        "/patch.js" => (SCRIPT, include_str!("assets/patch.js")),
        "/aim.js" => (SCRIPT, include_str!("assets/aim.js")),
        "/actions.js" => (SCRIPT, include_str!("assets/actions.js")),
        "/form.js" => (SCRIPT, include_str!("assets/form.js")),
        "/controls.js" => (SCRIPT, include_str!("assets/controls.js")),
        "/icon.svg" => ("image/svg+xml", include_str!("assets/icon.svg")),
        _ => return None,
    };
    Some(reply(StatusCode::OK, media_type, text))
}

/// As a file, so that a payload of HTML is never shown as a page.
fn download(payload: Bytes) -> Reply {
    let mut reply = reply(StatusCode::OK, "application/octet-stream", payload);
    (reply.headers_mut()).insert(CONTENT_DISPOSITION, HeaderValue::from_static("attachment"));
    reply
}
