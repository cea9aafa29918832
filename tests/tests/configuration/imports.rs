//! `spring.config.import`.

use springtide_tests::builder;

use crate::{assert_load_fails, load_file, start_with_files};

#[test]
fn import_overrides_its_document_but_not_later_ones() {
    let main = "spring.config.import: [sub/a.yml, 'classpath:/b.properties', 'optional:none.yml']\n\
        shop: {own: main, first: main, second: main, nested: main}\n---\nshop.last: main";
    let files = [
        ("application.yml", main),
        ("sub/a.yml", "spring.config.import: c.yml\nshop: {first: a, second: a, last: a}"),
        ("sub/c.yml", "spring.config.import: ../sub/a.yml\nshop.nested: c"),
        ("b.properties", "shop.second=b\nspring.task.execution.pool.max-size=7"),
    ];
    let runtime = start_with_files(builder(), &files, 1).unwrap();
    let values = ["own", "first", "second", "nested", "last"]
        .map(|key| runtime.get_text(&format!("shop.{key}")));
    assert_eq!(values, ["main", "a", "b", "c", "main"]);
    assert_eq!(runtime.get_limits("default").max_size, Some(7));
    assert_eq!(runtime.list_warnings(), [""; 0]);
}

#[test]
fn import_selects_and_follows_profiles() {
    let main = "spring.config.import: ${shop.file}\nshop.file: .env[.properties], a.yml\n---\n\
        spring.config.activate.on-profile: dev\nspring.config.import: missing.yml\n---\n\
        spring.config.activate.on-profile: prod\nspring.config.import: b.yml";
    let files = [
        ("application.yml", main),
        (".env", "spring.profiles.active=prod\r\nARCHIVE_ZONE=+01:00\r\n"),
        ("a.yml", "archive.cron: '@daily'"),
        ("a-prod.yml", "archive.cron: '@hourly'"),
        ("b.yml", "jobs.archive.timeout: the application's own key"),
    ];
    let runtime = start_with_files(builder(), &files, 1).unwrap();
    assert_eq!(runtime.get_schedule(), ("@hourly".into(), 60));
    assert_eq!(runtime.get_text("jobs.archive.timeout"), "the application's own key");
}

#[test]
fn variable_imports_a_tree_over_every_file() {
    let directory = tempfile::tempdir().unwrap();
    for (name, content) in [
        ("shop/password", "p: #1\n"),
        ("shop.certificate", "first\nsecond\n"),
        ("..data/shop.hidden", "x"),
    ] {
        let path = directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    let location = format!("configtree:{}/", directory.path().display());
    let builder = builder().environment([("SPRING_CONFIG_IMPORT", location)]);
    let runtime = start_with_files(builder, &[("application.yml", "shop.password: x")], 1).unwrap();
    assert_eq!(runtime.get_text("shop.password"), "p: #1");
    assert_eq!(runtime.get_text("shop.certificate"), "first\nsecond\n");
    assert!(runtime.get_config::<String>("data.shop.hidden").is_err());
}

#[test]
fn refuses_tree_beyond_the_size_limit() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["first", "second"] {
        std::fs::write(directory.path().join(name), vec![b'a'; 5 << 20]).unwrap();
    }
    let location = format!("configtree:{}", directory.path().display());
    let error = crate::start_runtime(builder().property("spring.config.import", location));
    assert!(error.err().unwrap().contains("at most 10000 entries and 8 MiB"));
}

#[test]
fn refuses_required_location_that_cannot_be_read() {
    assert_load_fails("application.yml", "spring.config.import: a.yml", "`optional:a.yml`");
    let below_file = "spring.config.import: optional:application.yml/a.yml";
    assert_load_fails("application.yml", below_file, "cannot read");
    let repeated = "spring.config.import: optional:a.yml\n---\n".repeat(65);
    assert_load_fails("application.yml", repeated, "at most 64 locations");
    let remote = "configserver:http://user:secret@host";
    let text = format!("spring.config.import: {remote}");
    let error = assert_load_fails("application.yml", text, "cannot import `configserver:`");
    assert!(!error.contains("secret"), "{error}");

    let runtime = load_file("application.yml", format!("spring.config.import: optional:{remote}"));
    assert!(matches!(runtime.list_warnings()[..], [only] if only.contains("`configserver:`")));
}
