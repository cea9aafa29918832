//! Several files, profiles, and placeholders across them.

use springtide::Builder;
use springtide_tests::builder;

use crate::{assert_load_fails, load_file, start_with_files};

#[test]
fn later_file_overrides_only_its_own_keys() {
    let files = [
        (
            "base.toml",
            "[executors.default]\ncore_size = 2\nmax_size = 4\n[jobs.archive]\nfixed_rate = '1h'",
        ),
        (
            "local.properties",
            "springtide.executors.default.max-size=9\nspringtide.jobs.archive.cron=@daily",
        ),
    ];
    let runtime = start_with_files(builder(), &files, 2).unwrap();
    let limits = runtime.get_limits("default");
    assert_eq!((limits.core_size, limits.max_size), (Some(2), Some(9)));
    assert_eq!(runtime.get_schedule().0, "@daily");
}

#[test]
fn selects_profile_files_by_precedence() {
    let files = [
        (
            "application.yml",
            "name: main\nspring.profiles:\n  active: ${STAGE:dev}\n  group.live: [eu, prod, live]",
        ),
        ("application-dev.yml", "name: dev"),
        ("application-eu.toml", "name = 'eu'"),
        ("application-prod.yml", "name: overridden"),
        ("application-prod.properties", "name=prod"),
        ("application-default.yaml", "name: default"),
    ];
    let get_name =
        |builder: Builder| start_with_files(builder, &files, 1).unwrap().get_text("name");
    assert_eq!(get_name(builder()), "dev");
    assert_eq!(get_name(builder().activate_profiles(["prod", "eu"])), "eu");
    assert_eq!(get_name(builder().activate_profiles(["live"])), "prod");
    assert_eq!(get_name(builder().activate_profiles(["other"])), "main");
    assert_eq!(get_name(builder().environment([("STAGE", "")])), "default");
    let spring = ("SPRING_PROFILES_ACTIVE", "eu , prod");
    assert_eq!(get_name(builder().activate_profiles(["dev"]).environment([spring])), "prod");
    assert_eq!(
        get_name(builder().environment([("SPRINGTIDE_PROFILES_ACTIVE", "eu"), spring])),
        "eu"
    );
    assert_eq!(
        get_name(builder().environment([("STAGE", "x"), ("SPRING_PROFILES_INCLUDE", "eu")])),
        "eu"
    );
}

#[test]
fn later_file_overrides_profile_file_of_an_earlier_one() {
    let files = [("a.yml", "name: a"), ("b.yml", "name: b"), ("a-prod.yml", "name: a-prod")];
    let runtime = start_with_files(builder().activate_profiles(["prod"]), &files, 2).unwrap();
    assert_eq!(runtime.get_text("name"), "b");
}

#[test]
fn evaluates_profile_expressions() {
    for (expression, expected) in [
        ("prod", true),
        ("dev", false),
        ("default", false),
        ("!dev", true),
        ("dev, eu", true),
        ("prod & !eu", false),
        ("prod&(us|eu)", true),
        ("!(dev | us | prod)", false),
    ] {
        for key in ["spring.config.activate.on-profile", "spring.profiles"] {
            for file in [
                ("a.yml", format!("matches: false\n---\n{key}: '{expression}'\nmatches: true")),
                ("a.properties", format!("matches=false\n#---\n{key}={expression}\nmatches=true")),
            ] {
                let builder = builder().activate_profiles(["prod", "eu"]);
                let runtime = start_with_files(builder, &[file], 1).unwrap();
                assert_eq!(runtime.get_config("matches"), Ok(expected), "{expression}");
            }
        }
    }
}

#[test]
fn activates_document_on_cloud_platform() {
    let files =
        [("a.yml", "n: 1\n---\nspring.config.activate.on-cloud-platform: kubernetes\nn: 2")];
    for (variable, expected) in [("HOME", "1"), ("KUBERNETES_SERVICE_HOST", "2")] {
        let runtime = start_with_files(builder().environment([(variable, "set")]), &files, 1);
        assert_eq!(runtime.unwrap().get_text("n"), expected);
    }
}

#[test]
fn rejects_invalid_profiles() {
    for expression in ["a & b | c", "(a", "a)", "a b", "a &", &"(".repeat(10_000)] {
        let text = format!("spring.config.activate.on-profile: '{expression}'");
        assert_load_fails("a.yml", text, "is not a profile expression");
    }
    assert_load_fails("a.yml", "spring.profiles.active: ../a", "is not a profile name");
    let text = "spring.config.activate.on-profile: default\nspring.profiles.active: b";
    assert_load_fails("a.yml", text, "cannot activate `b`");
    assert_eq!(load_file("a.yml", text.replace(": b", ": default\nn: 1")).get_text("n"), "1");
}

#[test]
fn placeholder_named_like_its_key_refers_to_the_variable() {
    let files =
        [("a.yml", "archive.cron: ${ARCHIVE_CRON:${cron}}\ncron: ${CRON:0 0 ${h:2} * * *}")];
    for (variable, value, expected) in
        [("A", "", "0 0 2 * * *"), ("H", "5", "0 0 5 * * *"), ("CRON", "@daily", "@daily")]
    {
        let runtime = start_with_files(builder().environment([(variable, value)]), &files, 1);
        assert_eq!(runtime.unwrap().get_schedule().0, expected);
    }
}

#[test]
fn resolves_only_placeholders_that_are_used() {
    let prefix = "springtide.executors.default.thread-name-prefix: ${app.name}-\n";
    let unset = "`app.name` -> `NAME`, the key `NAME` is not set";
    assert_load_fails("a.yml", format!("{prefix}app.name: ${{NAME}}"), unset);
    let cycle = format!("{prefix}app.name: ${{b}}\nb: ${{app.name}}");
    assert_load_fails("a.yml", cycle, "`app.name` -> `b` -> `app.name`, the values form a cycle");
    assert_load_fails("a.yml", format!("{prefix}app.name: '#{{bean.name}}'"), "SpEL");

    let runtime = load_file("a.yml", format!("{prefix}app.name: ${{NAME:shop}}\ndb: ${{UNSET}}"));
    let call = runtime.executor("default").unwrap().spawn_blocking(std::thread::current);
    assert_eq!(call.join().unwrap().name(), Some("shop-1"));
}

#[test]
fn logs_effective_settings_and_no_application_value() {
    let text = "db.password: hunter2\nspring.task.execution.pool.core-size: ${CORE:3}\n\
        spring.task.execution.mode: hunter2\nweb.timeout: hunter2";
    let builder = builder().executor("mail", springtide::Pool::new().max_size(7)).environment([
        ("SPRINGTIDE__SHUTDOWN__GRACE", "9s"),
        ("TOKEN", "hunter2"),
        ("ARCHIVE_ZONE", "UTC"),
    ]);
    let runtime = start_with_files(builder, &[("application.yml", text)], 1).unwrap();
    for expected in [
        "executors.default.core_size = \"3\", from ",
        "application.yml: `spring.task.execution.pool.core-size`",
        "executors.mail.max_size = 7, from the code",
        "shutdown.grace = \"9s\", from the variable `SPRINGTIDE__SHUTDOWN__GRACE`",
        "jobs.archive.zone = \"UTC\", from the code -> the variable `ARCHIVE_ZONE`",
    ] {
        assert!(runtime.log.contains(expected), "{expected} is not in {}", runtime.log);
    }
    assert!(!runtime.log.contains("hunter2"), "{}", runtime.log);
}
