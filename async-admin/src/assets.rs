//! The dashboard's files, compiled in.

use axum::Router;
use axum::extract::OriginalUri;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;

const PAGE: &str = include_str!("../assets/index.html");

/// Each file's path, content type and text.
macro_rules! assets {
    ($($content_type:literal: [$($file:literal),+ $(,)?]),+ $(,)?) => {
        [$($((concat!("/assets/", $file), $content_type, include_str!(concat!("../assets/", $file))),)+)+]
    };
}

const ASSETS: &[(&str, &str, &str)] = &assets! {
    "image/svg+xml": ["logo.svg"],
    "text/css; charset=utf-8": [
        "styles/base.css", "styles/dialogs.css", "styles/jobs.css", "styles/overview.css",
        "styles/tables.css",
    ],
    "text/javascript; charset=utf-8": [
        "main.js",
        "core/actions.js", "core/api.js", "core/dom.js", "core/format.js", "core/notices.js",
        "core/patch.js", "core/poller.js", "core/router.js", "core/session.js", "core/theme.js",
        "components/chart.js", "components/controls.js", "components/dialog.js",
        "components/layout.js", "components/table.js", "components/timeline.js",
        "dialogs/reschedule.js", "dialogs/resize.js",
        "views/batches.js", "views/call.js", "views/calls.js", "views/cluster.js",
        "views/executors.js", "views/function.js", "views/functions.js", "views/health.js",
        "views/job.js", "views/jobs.js", "views/overview.js", "views/schedules.js",
    ],
};

pub(crate) fn create_router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let router = Router::new().route("/", get(render_page));
    ASSETS.iter().fold(router, |router, &(path, content_type, text)| {
        router.route(path, get(async move || ([(CONTENT_TYPE, content_type)], text)))
    })
}

/// The page refers to its files by relative URLs, since a proxy may have changed its path. At
/// `/admin` those need the prefix `admin/`; at `/admin/` they do not.
async fn render_page(OriginalUri(uri): OriginalUri) -> Html<String> {
    let segment = uri.path().rsplit('/').next().unwrap_or_default();
    let escaped = segment.replace('&', "&amp;").replace('"', "&quot;").replace('<', "&lt;");
    let separator = if segment.is_empty() { "" } else { "/" };
    Html(PAGE.replace("\"./assets/", &format!("\"./{escaped}{separator}assets/")))
}
