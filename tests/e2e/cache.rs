//! `agora cache`.

use std::fs::File;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::Home;

fn names(items: &Value) -> Value {
    items.as_array().unwrap().iter().map(|item| item["name"].clone()).collect()
}

#[test]
fn clearing_removes_old_builds_then_all_and_never_a_file_of_the_users() {
    let home = Home::new().env("AGORA_CACHE_DIR", "cache");
    home.run(&["cache"]).exits(0).says("is empty");
    for (name, days) in [("old.1", 9), ("recent.2", 1)] {
        home.write(&format!("cache/built/{name}/size"), "3000000");
        home.write(&format!("cache/locks/{name}.use"), "");
        let ready = home.write(&format!("cache/built/{name}/ready.json"), "null");
        let used = SystemTime::now() - Duration::from_secs(days * 86_400);
        File::open(ready).unwrap().set_modified(used).unwrap();
    }
    let (download, own) = (home.write("cache/java/a.jar", "a"), home.write("cache/mine.txt", "b"));
    home.run(&["cache"]).exits(0).says("recent.2").says("holds 6.0");

    let cleared = home.run(&["cache", "clear", "--older-than", "7days", "--json"]).exits(0).json();
    assert_eq!(names(&cleared["removed"]), json!(["old.1"]));
    assert_eq!(names(&cleared["items"]), json!(["java", "recent.2"]));
    home.run(&["cache", "clear"]).exits(0).says("Removed 3.0").says("is empty");
    assert!(!download.exists() && own.exists() && home.files("cache/built").is_empty());
}

#[test]
fn a_folder_that_held_files_before_it_was_the_cache_keeps_them_all() {
    let home = Home::new().env("AGORA_CACHE_DIR", "mine");
    let own =
        ["work/project", "built/site", "java"].map(|it| home.write(&format!("mine/{it}/a"), ""));
    for file in &own {
        File::open(file.parent().unwrap()).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    home.run(&["cache", "clear"]).exits(0);
    assert!(own.iter().all(|file| file.exists()));
}
