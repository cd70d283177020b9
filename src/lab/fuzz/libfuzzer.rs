//! libFuzzer's flags and reports, which C, C++ and Rust share.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::crash::{CrashClass, CrashReport};
use super::{BINARY, InputLimits};
use crate::lab::process::Job;
use crate::lab::toolchain::stack::Frame;
use crate::syntax;

/// The file of words in a workspace's `out`.
pub const DICTIONARY: &str = "dictionary";

pub fn dictionary(words: &BTreeSet<Vec<u8>>) -> String {
    let escaped =
        |word: &Vec<u8>| word.iter().map(|byte| format!("\\x{byte:02x}")).collect::<Vec<String>>();
    words.iter().map(|word| ["\"", &escaped(word).concat(), "\"\n"].concat()).collect()
}

/// `inputs` is shell text, so that it can be a glob.
fn job(inputs: &str, limits: InputLimits) -> Job {
    Job::new(["sh", "-c", &format!(r#"exec ../{BINARY} "$@" {inputs}"#), "sh"])
        .args([
            format!("-timeout={}", limits.time.as_secs().max(1)),
            format!("-rss_limit_mb={}", limits.memory_mb),
            "-artifact_prefix=failures/".to_owned(),
            // Slow inputs would be left among the failures.
            "-report_slow_units=1000000".to_owned(),
        ])
        // LeakSanitizer needs ptrace, which the sandbox may deny.
        .env("ASAN_OPTIONS", "detect_leaks=0")
        .env("RUST_BACKTRACE", "1")
        .env("RUST_LIB_BACKTRACE", "0")
}

pub fn search(time: Duration, limits: InputLimits) -> Job {
    let limit = format!("-max_total_time={}", time.as_secs().max(1));
    // libFuzzer refuses an empty dictionary.
    let inputs = format!("$([ -s ../{DICTIONARY} ] && echo -dict=../{DICTIONARY}) inputs");
    job(&inputs, limits).args([&limit, "-print_final_stats=1"])
}

pub fn run(limits: InputLimits) -> Job {
    job("inputs/*", limits).env("LLVM_PROFILE_FILE", "../profile")
}

pub fn minimise(limits: InputLimits) -> Job {
    job("inputs/*", limits)
        .args(["-minimize_crash=1", "-runs=50000", "-max_total_time=3"])
        .args(["-exact_artifact_path=failures/smaller"])
        .env("ASAN_OPTIONS", "detect_leaks=0:symbolize=0")
        .env("RUST_BACKTRACE", "0")
}

pub fn executions(output: &str) -> Option<u64> {
    let (_, rest) = output.rsplit_once("stat::number_of_executed_units:")?;
    rest.split_whitespace().next()?.parse().ok()
}

/// The last error of libFuzzer's or AddressSanitizer's, with the stack that follows it.
pub fn report(output: &str) -> Option<CrashReport> {
    static ERROR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"==\d+== ?ERROR: (?:AddressSanitizer|libFuzzer): (.*)")
            .expect("a valid pattern")
    });
    static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^SUMMARY: (?:AddressSanitizer: (\S+)|libFuzzer: (.*))")
            .expect("a valid pattern")
    });
    static FRAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^ *#\d+ 0x\w+ in (.*?) (?:(/.*?|\S+?):(\d+)(?::\d+)?|(/.*))$")
            .expect("a valid pattern")
    });
    let error = ERROR.captures_iter(output).last()?;
    let rest = &output[error.get(0)?.end()..];
    let summary = SUMMARY.captures(rest).map(|found| found.extract::<1>().1[0]);
    let kind = summary.unwrap_or(&error[1]);
    let class = match kind.split(' ').next()? {
        "timeout" => CrashClass::Timeout,
        "out-of-memory" | "allocation-size-too-big" | "calloc-overflow" => CrashClass::OutOfMemory,
        _ => CrashClass::Crash,
    };
    // Later stacks say where the memory was allocated or freed.
    let is_frame = |line: &&str| line.trim_start().starts_with('#');
    let lines = rest.lines().skip_while(|line| !is_frame(line)).take_while(is_frame);
    let frames = lines.filter_map(|line| {
        let found = FRAME.captures(line)?;
        // An instruction that the compiler added, or merged from two lines, has a file but no line.
        let line = found.get(3).map_or(Ok(0), |line| line.as_str().parse()).ok()?;
        let file = found.get(2).or(found.get(4))?.as_str().into();
        Some(Frame {
            function: syntax::name_in_signature(&found[1]).unwrap_or_default(),
            file,
            line,
        })
    });
    Some(CrashReport::new(class, kind, frames.collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_report_gives_the_kind_and_only_the_faulting_stack() {
        let report = report(include_str!("../../../tests/fixtures/fuzz/asan-report.txt")).unwrap();
        assert_eq!(
            (report.class, report.kind.as_str()),
            (CrashClass::Crash, "heap-use-after-free")
        );
        let frames: Vec<String> = (report.frames.iter())
            .map(|frame| format!("{} {}:{}", frame.function, frame.file.display(), frame.line))
            .collect();
        assert_eq!(frames, ["log::read /my src/log.cc:31", "LLVMFuzzerTestOneInput fuzz/f.cc:9"]);
    }

    #[test]
    fn limits_are_not_crashes() {
        let class =
            |said: &str| report(&format!("==1== ERROR: libFuzzer: {said}\n")).unwrap().class;
        assert_eq!(class("timeout after 3 seconds"), CrashClass::Timeout);
        assert_eq!(class("out-of-memory (malloc(4294967296))"), CrashClass::OutOfMemory);
        assert_eq!(class("deadly signal"), CrashClass::Crash);
    }
}
