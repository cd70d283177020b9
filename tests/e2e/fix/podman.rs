//! A sample in a real Podman container. The image is made of this machine's own programs, and
//! Podman's storage lies in the test's home.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use super::*;

const IMAGE: &str = "localhost/agora-test:1";
/// What the lab's script and the image's own need.
const PROGRAMS: &str = "sh bash sleep rm cp cat grep patch";

/// Runs a shell script with this home's Podman, and returns its output.
#[track_caller]
fn shell(home: &Home, script: &str) -> String {
    let mut command = Command::new("bash");
    command.args(["-ec", script]).current_dir(home.path()).envs(podman_settings(home));
    let run = Run::from(command.output().unwrap());
    let needs = "this needs `apt install podman runc patch`, and without root also `uidmap`";
    assert_eq!(run.code, 0, "{needs}\n{}", run.stderr);
    run.stdout
}

fn podman_settings(home: &Home) -> [(&'static str, std::path::PathBuf); 2] {
    [("CONTAINERS_CONF", "containers.conf"), ("CONTAINERS_STORAGE_CONF", "storage.conf")]
        .map(|(name, file)| (name, home.path().join(file)))
}

/// Root is often inside another container, with no systemd and no overlays. Any other user's
/// limits need systemd, so they keep Podman's defaults.
fn configure_podman(home: &Home) {
    let top = home.path().display();
    let mut containers = format!(
        "[containers]\ndefault_ulimits = ['nofile=1024:1024', 'nproc=4096:4096']\n\
         [network]\nnetwork_config_dir = '{top}/net'\n\
         [engine]\nruntime = 'runc'\nevents_logger = 'none'\n"
    );
    if nix::unistd::geteuid().is_root() {
        containers += &format!("cgroup_manager = 'cgroupfs'\ntmp_dir = '{top}/tmp'\n");
    }
    home.write("containers.conf", containers);
    let storage = format!(
        "[storage]\ndriver = 'vfs'\nrunroot = '{top}/run'\ngraphroot = '{top}/graph'\n\
         rootless_storage_path = '{top}/graph'\n"
    );
    home.write("storage.conf", storage);
}

/// It needs Podman.
mod slow {
    use super::*;

    #[test]
    fn a_patch_is_verified_in_a_real_container_though_dockers_daemon_is_down() {
        let edit = ["current.txt", "guests: allowed", "guests: refused"];
        let server = model(&[&[edit]]);
        let mut home = Home::with_model(&server);
        configure_podman(&home);
        home.copy_fixture("fix/podman", "root/workspace");
        home.write("root/tmp/.keep", "");
        let project = home.path().join("root/workspace/door");
        symlink("/workspace/door/policy.txt", project.join("current.txt")).unwrap();
        symlink("../llm.patch", project.join("reference")).unwrap();
        let import = format!(
            "programs=$(type -P {PROGRAMS})
             tar -chf image.tar $programs $(ldd $programs | grep -o '/[^ :]*lib[^ :]*' | sort -u)
             tar -rf image.tar -C root workspace tmp
             podman import --quiet image.tar {IMAGE}"
        );
        shell(&home, &import.replace("tar -", "tar --owner=0 --group=0 -"));

        let docker = home
            .write("bin/docker", "#!/bin/sh\necho 'Cannot connect to the daemon' >&2\nexit 1\n");
        fs::set_permissions(docker, fs::Permissions::from_mode(0o755)).unwrap();
        let path = format!("{}/bin:{}", home.path().display(), std::env::var("PATH").unwrap());
        for (name, file) in podman_settings(&home) {
            home = home.env(name, file);
        }
        let home = home.env("PATH", path);
        let record =
            json!({ "sample_id": "door", "file_path": "policy.txt", "docker_image": IMAGE });
        home.write("samples.json", record.to_string());

        let run = home.run(&["fix", "--json", "--sample", "samples.json"]);
        let left = shell(&home, "podman ps --all --quiet");
        // Without root, only Podman can remove the image's files.
        shell(&home, "podman rmi --all --force");
        let result = ends(run, "success");
        assert!(result["final_patch"]["diff"].as_str().unwrap().contains("+++ b/policy.txt"));
        assert!(result["reason"].as_str().unwrap().contains("other tests (1)"), "{result:#}");
        let sent: String = server.requests().iter().map(|request| request.text()).collect();
        assert!(sent.contains("A guest got in") && !sent.contains("REFERENCE_FIX"));
        assert_eq!(left, "");
    }
}
