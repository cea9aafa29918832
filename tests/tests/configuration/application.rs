//! `get_config`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use springtide_tests::builder;

use crate::{load_file, start_with_files};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Shop {
    max_items: u32,
    is_open: bool,
    code: String,
    timeout: Duration,
    mode: Mode,
    tags: Vec<String>,
    servers: Vec<Server>,
    rates: BTreeMap<String, f64>,
    proxy: Option<Server>,
}

#[derive(Debug, PartialEq, Deserialize)]
enum Mode {
    ReadOnly,
    Limited(u8),
}

#[derive(Debug, PartialEq, Deserialize)]
struct Server {
    host: String,
    port: Option<u16>,
}

const YAML: &str = "my-shop:
  max-items: 1_000
  isOpen: yes
  code: 007
  timeout: ${TIMEOUT:90s}
  mode: read-only
  tags: [a, b]
  servers:
    - {host: one, port: 80}
    - {host: two, port: '${PORT:}'}
  rates: {EUR: 1.5, '[a.b]': 2}
";

fn create_expected_shop() -> Shop {
    let create_server = |host: &str, port| Server { host: host.into(), port };
    Shop {
        max_items: 1000,
        is_open: true,
        code: "007".into(),
        timeout: Duration::from_secs(90),
        mode: Mode::ReadOnly,
        tags: vec!["a".into(), "b".into()],
        servers: vec![create_server("one", Some(80)), create_server("two", None)],
        rates: [("EUR".into(), 1.5), ("a.b".into(), 2.0)].into(),
        proxy: None,
    }
}

#[test]
fn deserializes_every_format() {
    let properties = "myShop.MAX_ITEMS=1000\nmyShop.is-open=true\nmyShop.code=007\n\
        myShop.timeout=90000\nmyShop.mode=READ_ONLY\nmyShop.tags=a, b\n\
        myShop.servers[1].host=two\nmyShop.servers[0].host=one\nmyShop.servers[0].port=80 \n\
        myShop.rates.EUR=1.5\nmyShop.rates[a.b]=2";
    let toml = "[my_shop]\nmax_items = 1000\nis_open = true\ncode = '007'\ntimeout = 'PT90S'\n\
        mode = 'ReadOnly'\ntags = ['a', 'b']\nservers = [{host = 'one', port = 80}, {host = 'two'}]\n\
        rates = {EUR = 1.5, '[a.b]' = 2}";
    for (name, text) in [("a.yml", YAML), ("a.properties", properties), ("a.toml", toml)] {
        assert_eq!(load_file(name, text).get_config("my-shop"), Ok(create_expected_shop()));
    }
}

#[test]
fn merges_tables_and_replaces_lists() {
    let builder = builder().environment([
        ("MY_SHOP_MAX_ITEMS", "5"),
        ("MYSHOP_SERVERS_0_HOST", "three"),
        ("MYSHOP_RATES_EUR", "3"),
        ("MYSHOP_PROXY_HOST", "proxy"),
        ("MYSHOP_UNRELATED", "1"),
    ]);
    let files = [("a.yml", YAML), ("b.yml", "my-shop: {tags: [c], rates.GBP: 4}")];
    let expected = Shop {
        max_items: 5,
        tags: vec!["c".into()],
        servers: vec![Server { host: "three".into(), port: None }],
        rates: [("EUR".into(), 3.0), ("GBP".into(), 4.0), ("a.b".into(), 2.0)].into(),
        proxy: Some(Server { host: "proxy".into(), port: None }),
        ..create_expected_shop()
    };
    assert_eq!(start_with_files(builder, &files, 2).unwrap().get_config("my-shop"), Ok(expected));
}

#[test]
fn infers_types_for_untyped_targets() {
    let text = "a: {n: 1, s: '1', z: 007, f: 1.5, b: true, l: [1, {x: }], e: []}\nmode.limited: 3";
    let runtime = load_file("a.yml", text);
    let expected =
        json!({"n": 1, "s": "1", "z": "007", "f": 1.5, "b": true, "l": [1, {"x": null}], "e": []});
    assert_eq!(runtime.get_config::<Value>("a"), Ok(expected));
    assert_eq!(runtime.get_config("mode"), Ok(Mode::Limited(3)));
    assert_eq!(runtime.get_config::<Option<Server>>("unset"), Ok(None));
}

#[test]
fn error_names_key_but_no_value() {
    for (from, to, expected) in [
        ("port: 80", "port: hunter2", "`my-shop.servers[0].port`: the value is not a valid u16"),
        ("host: one, ", "", "`my-shop.servers[0]`: missing field `host`"),
        (
            "007",
            "hunter2${UNSET}",
            "`my-shop.code`: invalid placeholder: the key `UNSET` is not set",
        ),
        ("code", "kode", "unknown field `kode`"),
        ("007", "{a: hunter2}", "`my-shop.code`: expected one value"),
        ("{host: one, port: 80}", "hunter2", "expected nested keys"),
        ("tags: [a, b]", "tags[1]: b", "`my-shop.tags`: the list has no item at index 0"),
    ] {
        let runtime = load_file("a.yml", YAML.replace(from, to));
        let message = runtime.get_config::<Shop>("my-shop").unwrap_err().to_string();
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    }
}
