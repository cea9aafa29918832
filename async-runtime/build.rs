//! Sets `cfg(loom)` for this crate alone: tokio drops its I/O under that name in `RUSTFLAGS`.
//! Cargo also accepts a `links` key only from a package with a build script.

fn main() {
    println!("cargo::rerun-if-env-changed=SPRINGTIDE_LOOM");
    println!("cargo::rustc-check-cfg=cfg(loom)");
    if std::env::var_os("SPRINGTIDE_LOOM").is_some() {
        println!("cargo::rustc-cfg=loom");
    }
}
