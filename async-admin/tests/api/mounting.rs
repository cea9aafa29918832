use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use axum::Router;
use axum::routing::get;
use springtide::testing::TestRuntime;
use springtide_admin::Admin;

use crate::client::{Client, TOKEN};

fn list_files(directory: &Path) -> Vec<PathBuf> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { list_files(&path) } else { vec![path] }).collect()
}

#[springtide::test]
async fn resolves_asset_urls_under_any_path(test: TestRuntime) {
    let Client(admin) = Client::new(&test);
    let app = admin
        .clone()
        .nest("/a/b", admin.clone())
        .nest("/slash/", admin.clone())
        .nest("/tenant/{id}", admin.clone())
        .nest_service("/both", admin);
    let client = Client(app);
    for page in ["/", "/a/b", "/slash/", "/tenant/x:y", "/both", "/both/"] {
        let html = client.get_unauthenticated(page).await.text;
        let (directory, _) = page.rsplit_once('/').unwrap();
        let files: Vec<_> = html.split('"').filter_map(|text| text.strip_prefix("./")).collect();
        assert!(files.len() > 3, "{page} returned {html}");
        for file in files {
            assert_eq!(
                client.get_unauthenticated(&format!("{directory}/{file}")).await.status,
                200
            );
        }
        client.get(&format!("{}/api/overview", page.trim_end_matches('/'))).await.expect_json();
    }
    let html = client.get_unauthenticated("/tenant/a\"b&c").await.text;
    assert!(html.contains(r#""./a&quot;b&amp;c/assets/main.js""#));
}

#[springtide::test]
async fn serves_every_asset_with_strict_content_policy(test: TestRuntime) {
    let client = Client::new(&test);
    let root = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/assets"));
    for file in list_files(root) {
        let name = file.strip_prefix(root).unwrap().to_str().unwrap().replace('\\', "/");
        let path = if name == "index.html" { "/".into() } else { format!("/assets/{name}") };
        let response = client.get_unauthenticated(&path).await;
        assert_eq!(response.status, 200, "{path}");
        let policy = response.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
    }
}

#[springtide::test]
async fn leaves_application_routes_unchanged(test: TestRuntime) {
    let app = Router::new().route("/shop", get("open")).fallback("lost");
    let client = Client(app.merge(Client::new(&test).0));
    for (path, text) in [("/shop", "open"), ("/api/other", "lost")] {
        let response = client.get_unauthenticated(path).await;
        assert_eq!(response.text, text);
        assert!(!response.headers.contains_key("content-security-policy"));
    }
}

#[springtide::test(clock = "real")]
async fn serves_on_loopback_address_until_shutdown(test: TestRuntime) {
    let address = Admin::new(&test).token(TOKEN).serve(0).unwrap();
    assert!(address.ip().is_loopback());
    let taken = Admin::new(&test).token(TOKEN).serve(address.port()).unwrap_err();
    assert_eq!(taken.kind(), ErrorKind::AddrInUse);
    assert!(taken.to_string().contains("choose another port"));

    let mut connection = TcpStream::connect(address).unwrap();
    connection.write_all(b"GET /actuator/health HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let mut status = [0; 12];
    connection.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");

    // The connection is kept alive, so its end is the server's.
    test.begin_shutdown();
    let mut rest = String::new();
    connection.read_to_string(&mut rest).unwrap();
    assert!(rest.ends_with(r#"{"status":"UP"}"#), "{rest}");
}
