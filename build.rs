//! Stops a build for any system but Linux, and rebuilds when a compiled-in file is added or removed.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        println!(
            "cargo::error=Agora's sandbox needs Linux, so on this system use its container image, \
             as docs/install.md describes."
        );
    }
    // Cargo would rebuild every time for a folder that does not exist.
    for folder in ["config", "adapters"] {
        if std::path::Path::new(folder).exists() {
            println!("cargo::rerun-if-changed={folder}");
        }
    }
}
