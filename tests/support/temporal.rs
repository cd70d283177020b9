//! A real Temporal server on loopback, and workers. Each is killed when it is dropped.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;

use super::Home;

pub struct Temporal {
    pub address: String,
    process: Child,
    folder: TempDir,
}

pub struct Worker {
    pub home: Home,
    pub process: Child,
}

/// A loopback address that nothing listens on.
pub fn free_address() -> std::net::SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

#[track_caller]
fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    let happened = (0..1200).any(|_| {
        sleep(Duration::from_millis(100));
        is_so()
    });
    assert!(happened, "gave up waiting for {what}");
}

impl Temporal {
    pub fn start() -> Self {
        let (address, folder) = (free_address(), tempfile::tempdir().unwrap());
        let process = Command::new("temporal")
            .args(["server", "start-dev", "--headless", "--ip", "127.0.0.1"])
            .args(["--port", &address.port().to_string(), "--db-filename", "temporal.db"])
            .args(["--sqlite-pragma", "synchronous=off"])
            .current_dir(folder.path())
            .stdout(File::create(folder.path().join("log")).unwrap())
            .stderr(Stdio::null())
            .spawn()
            .expect("install the Temporal CLI: conda-forge's temporalio-cli, or from temporal.io");
        let mut server = Self { address: address.to_string(), process, folder };
        until("the Temporal server", || {
            assert!(server.process.try_wait().unwrap().is_none(), "the Temporal server exited");
            // It prints its address once it serves.
            let log = fs::read_to_string(server.folder.path().join("log")).unwrap();
            log.contains(&format!(":{}", address.port()))
        });
        server
    }

    /// Returns once the worker serves.
    pub fn worker(&self, home: Home) -> Worker {
        let log = File::create(home.path().join("log")).unwrap();
        let process = home.command(&["worker", "--temporal", &self.address]).stderr(log).spawn();
        let mut worker = Worker { home, process: process.unwrap() };
        until("a worker", || {
            assert!(worker.process.try_wait().unwrap().is_none(), "{}", worker.log());
            worker.log().contains(" serves ")
        });
        worker
    }

    /// The bytes of its database, as text.
    pub fn stored(&self) -> String {
        let files = fs::read_dir(self.folder.path()).unwrap();
        let bytes = files.flat_map(|file| fs::read(file.unwrap().path()).unwrap_or_default());
        String::from_utf8_lossy(&bytes.collect::<Vec<u8>>()).into_owned()
    }
}

impl Worker {
    pub fn log(&self) -> String {
        self.home.read("log")
    }
}

fn end(process: &mut Child) {
    let _ = process.kill();
    let _ = process.wait();
}

impl Drop for Temporal {
    fn drop(&mut self) {
        end(&mut self.process);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        end(&mut self.process);
        if std::thread::panicking() {
            eprintln!("a worker's log:\n{}", self.log());
        }
    }
}
