//! Rebuilds the binary when a file that is compiled into it is added or removed.

fn main() {
    // Cargo would rebuild every time for a folder that does not exist.
    for folder in ["config", "adapters"] {
        if std::path::Path::new(folder).exists() {
            println!("cargo::rerun-if-changed={folder}");
        }
    }
}
