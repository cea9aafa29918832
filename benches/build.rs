//! Writes the names of the functions that the `wide-functions` rows define beside their first one.
//! `FUNCTION_COUNT` defaults to 1, because 1,000 functions slow the build and affect every other
//! row. The durable benchmark uses this script too.

use std::path::Path;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-env-changed=FUNCTION_COUNT");
    let function_count = env::var("FUNCTION_COUNT")
        .map_or(1_usize, |text| text.parse().expect("`FUNCTION_COUNT` must be a whole number"));
    let names: Vec<_> = (1..function_count).map(|index| format!("function_{index}")).collect();
    let path = Path::new(&env::var("OUT_DIR").unwrap()).join("functions.rs");
    fs::write(path, format!("define_functions! {{ {} }}", names.join(" "))).unwrap();
}
