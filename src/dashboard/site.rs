//! Which page or action answers which request.

use hyper::header::{CONTENT_DISPOSITION, HeaderValue};
use hyper::{Method, Request, StatusCode};

use super::actions::Actions;
use super::activity::Activity;
use super::links::Params;
use super::pages::{self, Page, Scene};
use super::reply::{Refusal, Reply, reply};
use super::search::Life;
use crate::{Bytes, MemoryBackend};

const STYLE: &str = concat!(
    include_str!("assets/frame.css"),
    include_str!("assets/content.css")
);
const SCRIPT: &str = "text/javascript; charset=utf-8";

pub(super) struct Site {
    backend: MemoryBackend,
    actions: Actions,
    activity: Activity,
}

impl Site {
    pub fn new(backend: MemoryBackend) -> Self {
        Self {
            actions: Actions::new(backend.clone()),
            activity: Activity::default(),
            backend,
        }
    }

    pub fn sample(&mut self) {
        self.activity.sample(self.backend.window().summary());
    }

    pub fn answer(&mut self, request: &Request<Bytes>) -> Reply {
        let path = request.uri().path();
        let params = Params::parse(request.uri().query().unwrap_or_default(), request.body());
        match *request.method() {
            Method::GET | Method::HEAD => asset(path).unwrap_or_else(|| self.show(path, &params)),
            Method::POST => {
                (self.actions.take(path, &params)).map_or_else(Reply::from, Reply::from)
            }
            _ => Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "Use GET or POST.").into(),
        }
    }

    fn show(&self, path: &str, params: &Params) -> Reply {
        let window = self.backend.window();
        let scene = Scene {
            window,
            summary: window.summary(),
            now: window.now(),
            activity: &self.activity,
            own_outage: self.actions.holds_outage(),
            params,
        };
        let life = || Life::of(window, &scene.summary, params.get("id").parse().ok()?);
        let page = match path {
            "/" => pages::overview(&scene),
            "/queue" => pages::queue(&scene),
            "/search" => pages::search(&scene),
            "/job" => life().map_or_else(Page::no_such_job, |life| pages::job(&scene, &life)),
            "/payload" => match life() {
                Some(life) => return download(life.envelope.payload),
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
