//! What every prompt may say about a target.

use serde_json::{Value, json};

use crate::lab::{PACKAGE_FOLDER, Target};

pub fn describe_target(target: &Target) -> Value {
    let protocol = target.protocol();
    json!({
        "name": protocol.name,
        "description": protocol.description,
        "kind": protocol.kind,
        "language": protocol.language,
        "tolerance": protocol.fault_tolerance,
        "package": target.package_name(),
        "revision": target.revision().origin.to_string(),
        "toolchain": target.revision().toolchain,
        "workdir": target.workdir(),
        "test_pattern": protocol.build.test_pattern,
        "source_folder": target.is_package().then_some(PACKAGE_FOLDER),
    })
}
