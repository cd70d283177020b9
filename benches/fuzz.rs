//! How fast `agora fuzz` executes a fuzz target, beside the same target run by hand.

pub mod rig;

use std::fs;
use std::process::Command;

use rig::support::{Home, Reply, Server, fixture};
use rig::{Target, median, report, seconds};
use serde_json::json;

const ROUNDS: usize = 3;
const SECONDS: &str = "10";

struct Engine {
    library: &'static str,
    function: &'static str,
    /// The fuzz target's fixture, and the edits that keep it clear of the planted bug.
    target: (&'static str, &'static [(&'static str, &'static str)]),
    /// Builds `./fuzzer` from the file `$TARGET`, in a copy of the library.
    build: &'static str,
    run: &'static str,
    /// What the engine prints before its count of executions.
    count_after: &'static str,
}

const LIBFUZZER: &str = "./fuzzer -max_total_time=$0 -print_final_stats=1";
const ENGINES: [Engine; 3] = [
    Engine {
        library: "c-wal",
        function: "wal_kind",
        target: ("wal.c", &[("BODY", "wal_kind(data, size, size & 1)")]),
        build: "clang -O1 -g -fsanitize=address,fuzzer -I. -x c $TARGET wal.c -o fuzzer",
        run: LIBFUZZER,
        count_after: "number_of_executed_units:",
    },
    Engine {
        library: "go-wal",
        function: "Decode",
        target: ("wal.go", &[("Decode(data)", "Decode(append(data, make([]byte, 257)...))")]),
        build: "cp $TARGET fuzz_test.go && go test -c -fuzz=. -o fuzzer",
        run: "./fuzzer -test.fuzz=. -test.fuzztime=$0s -test.parallel=1 -test.fuzzcachedir=cache",
        count_after: ", execs:",
    },
    Engine {
        library: "rust-wal",
        function: "decode",
        target: ("wal.rs", &[("decode(data)", "decode(&[data, &[0; 257]].concat())")]),
        // The flags of `cargo fuzz run --sanitizer none`.
        build: "cp $TARGET src/main.rs && cargo add -q libfuzzer-sys@0.4 &&
            host=$(rustc --print host-tuple) && cover=-Cllvm-args=-sanitizer-coverage &&
            RUSTFLAGS=\"-Cpasses=sancov-module $cover-level=4 $cover-inline-8bit-counters
                $cover-pc-table $cover-trace-compares -Cdebug-assertions -Ccodegen-units=1\" &&
            RUSTFLAGS=$(echo $RUSTFLAGS) cargo build -q --release --target $host --target-dir . &&
            cp $host/release/wal fuzzer",
        run: LIBFUZZER,
        count_after: "number_of_executed_units:",
    },
];

fn main() {
    for engine in ENGINES {
        let (file, edits) = engine.target;
        let code = fs::read_to_string(fixture("fuzz/targets").join(file)).unwrap();
        let code = edits.iter().fold(code, |code, (old, new)| code.replace(old, new));
        let by_hand = Home::new();
        let target = by_hand.write("target.txt", &code);
        let library = fixture("fuzz").join(engine.library);
        let shell = |script: &str| {
            let mut command = Command::new("sh");
            command.args(["-c", script, SECONDS]).current_dir(by_hand.path());
            let output = command.env("TARGET", &target).env("LIBRARY", &library).output().unwrap();
            let said =
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).to_string();
            assert!(output.status.success(), "{said}");
            said
        };
        shell(&format!("cp -r \"$LIBRARY\"/. . && {}", engine.build));
        let server = Server::start(move |request| match request.offers("submit_fuzz_target") {
            true => Reply::tool("submit_fuzz_target", json!({ "code": code })),
            false => Reply::tool("submit_function_analysis", json!({ "analysis": "Any bytes." })),
        });

        // Each round times both, so that a change in the machine's load hits them alike.
        let rounds = [(); ROUNDS].map(|()| {
            let mut said = String::new();
            let time = seconds(|| said = shell(engine.run));
            let count = said.rsplit_once(engine.count_after).unwrap().1.split_whitespace().next();
            [count.unwrap().parse::<f64>().unwrap() / time, in_agora(&engine, &server)]
        });
        let [bare, agora] = [0, 1].map(|at| median(rounds.iter().map(|round| round[at])));
        println!("{}: by hand {bare:.0}/s, in Agora {agora:.0}/s", engine.library);
        report(&format!("{}: Agora / by hand", engine.library), agora / bare, Target::AtLeast(0.9));
    }
}

/// Executions a second. The time includes starting the sandbox.
fn in_agora(engine: &Engine, server: &Server) -> f64 {
    let home = Home::with_model(server).env("FUZZ_MAX_ROUNDS", "1");
    let library = fixture("fuzz").join(engine.library).display().to_string();
    let what = ["fuzz", "--json", "--repo", &library, "--function", engine.function];
    let result = home.run(&[&what[..], &["--seconds", SECONDS]].concat()).exits(0).json();
    let round = &result["trials"][0]["rounds"][0];
    round["executions"].as_f64().unwrap() / round["seconds"].as_f64().unwrap()
}
