//! The three file formats, and the keys in them that are the application's.

use std::fmt::Write;

use crate::{assert_load_fails, load_file, start_runtime};

#[test]
fn formats_are_equivalent_in_any_encoding_case_and_spacing() {
    let files = [
        (
            "application.yml",
            "archive:\n  cron: 0 5 1 * * *\n  zone: +0530\nspring.task.execution:\n  pool:\n    max-size: 6\n",
        ),
        (
            "application.properties",
            "archive.cron=0 5 1 * * *\narchive.zone=+0530\nspring.task.execution.pool.max-size=6",
        ),
        (
            "application.toml",
            "[archive]\ncron='0 5 1 * * *'\nzone='+0530'\n[spring.task.execution.pool]\nmax-size=6\n",
        ),
    ];
    for (name, text) in files {
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let variants = [
            text.to_owned(),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
            text.to_uppercase(),
            text.replace("max-size", "maxSize"),
            text.replace('=', " \t= ").replace(": ", " :   ").replace('\n', "  \n\n"),
        ];
        for content in variants.map(String::into_bytes).into_iter().chain([utf16]) {
            let runtime = load_file(name, &content);
            let actual = (runtime.get_schedule(), runtime.get_limits("default").max_size);
            let expected = (("0 5 1 * * *".into(), 330), Some(6));
            assert_eq!(actual, expected, "{}", String::from_utf8_lossy(&content));
        }
    }
}

#[test]
fn parses_java_properties_syntax() {
    let text = r"# C:\users
! comment
a.colon : x=y
a.space  z
a.joined=1,\
    2
a.escaped=\u00e9\ud83d\ude00\\ud83d
a.repeated=first
a.repeated=second
a.last=end\";
    let runtime = load_file("a.properties", text);
    let values = ["colon", "space", "joined", "escaped", "repeated", "last"]
        .map(|key| runtime.get_text(&format!("a.{key}")));
    assert_eq!(values, ["x=y", "z", "1,2", "é😀\\ud83d", "second", "end"]);
    drop(runtime);
    assert_eq!(load_file("a.properties", b"name=caf\xe9").get_text("name"), "café");
}

#[test]
fn preserves_yaml_scalars() {
    let text =
        "a:\n  version: @project.version@\n  code: 007\n  rate: 1.10\n  text: |\n    to: @a @b\n";
    let runtime = load_file("application.yml", text);
    let values = ["a.version", "a.code", "a.rate", "a.text"].map(|key| runtime.get_text(key));
    assert_eq!(values, ["@project.version@", "007", "1.10", "to: @a @b\n"]);
}

#[test]
fn accepts_any_indentation_in_brackets_and_quotes() {
    let text = "a:\n  list: [\n    1,\n  two,\n  ]\n  table: {\nb: 3\n  }\n  text: 'x\n    y\nz'\n  last: 4\n";
    let expected =
        serde_json::json!({"list": [1, "two"], "table": {"b": 3}, "text": "x y z", "last": 4});
    assert_eq!(load_file("a.yml", text).get_config("a"), Ok(expected));
    assert_load_fails("a.yml", "a:\n  list: [\n  b: 1\nc: 2\n", "invalid YAML");
    assert_load_fails("a.yml", "a:\n  b: 'unclosed\nc: 2\n", "invalid YAML at line 2");
}

#[test]
fn syntax_error_names_cause_but_no_value() {
    for (name, content, expected) in [
        ("a.yml", &b"password: hunter2\ncron: */5 * * * *"[..], "quote a value that starts with"),
        ("a.yml", b"password: hunter2\ncron: @daily", "line 2"),
        ("a.yml", b"a: hunter2\na: 2", "`a` appears twice"),
        ("a.yml", b"hunter2", "must consist of keys and values"),
        ("a.yml", b"a: hunter2\xe9", "not valid UTF-8"),
        ("a.yml", b"a: &a [*a]", "an alias contains itself"),
        ("a.toml", b"a = 1\npassword = hunter2", "line 2"),
        ("a.properties", b"a=hunter2\\users", "write a backslash as"),
        ("a.properties", b"a\0=\0", "NUL"),
    ] {
        assert!(!assert_load_fails(name, content, expected).contains("hunter2"));
    }
}

#[test]
fn limits_size_and_nesting() {
    let mut aliases = String::from("a0: &a0 [x]\n");
    for level in 1..12 {
        writeln!(aliases, "a{level}: &a{level} [{}]", format!("*a{}, ", level - 1).repeat(9))
            .unwrap();
    }
    assert_load_fails("a.yml", aliases, "expand to over 64 MiB");
    assert_load_fails("a.yml", format!("a:\n {}x", "- ".repeat(10_000)), "64 levels");
    assert_load_fails("a.properties", "a.".repeat(100) + "a=1", "64 levels");
    assert_load_fails("a.toml", vec![b' '; (8 << 20) + 1], "at most 8 MiB");
}

#[test]
fn accepts_an_index_as_top_level_key() {
    assert_eq!(load_file("a.properties", "[0]=x\nname=y").get_text("name"), "y");
    assert_eq!(load_file("a.yml", "'': [x]\nname: y").get_text("name"), "y");
}

#[test]
fn decodes_surrogate_pairs_in_json() {
    let variables = [("SPRING_APPLICATION_JSON", r#"{"a": {"icon": "\ud83d\ude00"}}"#)];
    let runtime = start_runtime(springtide_tests::builder().environment(variables)).unwrap();
    assert_eq!(runtime.get_text("a.icon"), "😀");
}

#[test]
fn rejects_punctuation_in_a_boolean() {
    for text in ["-1", ".1", "-0"] {
        let content = format!("springtide.jobs.archive.enabled={text}");
        assert_load_fails("a.properties", content, "is not a boolean");
    }
}

#[test]
fn mutated_files_never_panic() {
    let samples = [
        ("a.yml", "a: &x\n  b: [1, {c: '${d:2}'}]\ne:\n  <<: *x\n---\nspring.profiles: '!(a|b)'\n"),
        ("a.properties", "a[0].b=\\u00e9\\\n c\n#---\nspring.profiles.active=${x:y}\njobs.a=1"),
        ("a.toml", "[springtide.jobs.archive]\ncron = '@daily'\n[a]\nb = [{c = 1}]\n"),
    ];
    let mut random = fastrand::Rng::with_seed(19);
    for (name, text) in samples.into_iter().cycle().take(600) {
        let mut bytes = text.as_bytes().to_vec();
        for _ in 0..random.u8(1..4) {
            let index = random.usize(..bytes.len());
            bytes[index] = *random.choice(b"\n\r\\.[]{}:=#&*!@'\"$ -u\xc3").unwrap();
        }
        match crate::start_with_files(springtide_tests::builder(), &[(name, bytes)], 1) {
            Ok(runtime) => drop(runtime.get_config::<serde_json::Value>("")),
            Err(error) => assert!(error.contains(name), "{error}"),
        }
    }
}

#[test]
fn ignores_application_keys_named_like_sections() {
    let keys = "web:\n  root: /srv\n  timeout: long\nshutdown: graceful\njobs:\n  limit: 3\n  \
        archive:\n    owner: ops\n  imports:\n    - cron: never\njob:\n  size: 1\nport: 80\n";
    for name in ["application.yml", "service.yml"] {
        for suffix in ["", "springtide.shutdown.grace: 1s"] {
            assert_eq!(load_file(name, format!("{keys}{suffix}")).get_text("web.root"), "/srv");
        }
    }
    assert_eq!(load_file("service.yml", "web.root: /srv").get_text("web.root"), "/srv");
    assert_eq!(load_file("springtide.toml", "[app]\nname = 'x'").get_text("app.name"), "x");
}

#[test]
fn reports_unprefixed_key_that_resembles_a_setting() {
    for (name, text, expected) in [
        ("application.yml", "web.timeout: 5", "move it there"),
        ("application.yml", "jobs.archive.timeout: 30", "move it there"),
        ("service.yml", "port: 80\njobs.archive.timeuot: 30", "did you mean `timeout`?"),
    ] {
        let runtime = load_file(name, text);
        let [warning] = runtime.list_warnings()[..] else { panic!("{}", runtime.log) };
        assert!(
            warning.contains(expected) && !runtime.log.contains("timeout ="),
            "{}",
            runtime.log
        );
    }
    assert_load_fails("service.toml", "[jobs.archive]\ncorn = '@daily'", "did you mean `cron`?");
    assert_load_fails("application.yml", "springtid.shutdown.grace: 1s", "`springtide`?");
}
