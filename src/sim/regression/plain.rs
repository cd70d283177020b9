//! The test of a library that does nothing between calls, which needs only that library.

use anyhow::Result;
use regex::Regex;

use super::calls::{call, nodes, texts};
use super::source::{camel_case, comment, go_file, heading, rust_file};
use super::{Case, PlainTest, checks};
use crate::domain::Language;
use crate::lab::Target;
use crate::sim::adapter::build::features;
use crate::sim::adapter::built_in::BuiltIn;
use crate::syntax;

/// The parts are written for etcd raft's messages as they are from v3.7 on, with pointers for fields.
/// These patterns turn that code into the code for the plain values of earlier releases.
const WITHOUT_POINTERS: [(&str, &str); 6] = [
    (r"\.Get(\w+)\(\)", ".$1"),
    (r"[*&]pb\.", "pb."),
    (r"\bnew\(([\w.]+)\)", "$1"),
    (r"\bNodeId\b", "NodeID"),
    (r"proto\.Marshal\((\w+)\)", "$1.Marshal()"),
    (r"proto\.Unmarshal\(([\w.]+), (\w+)\)", "$2.Unmarshal($1)"),
];

pub fn write(case: &Case, target: &Target, built_in: &BuiltIn, package: &str) -> Result<PlainTest> {
    let (stem, features) = (case.stem(), features(target));
    if target.language() == Language::Rust {
        let write = |case: &Case| Ok(rust_file(&stem, &rust_test(case)?, "raft_rs", &features));
        let (code, control) = case.with_control(write)?;
        return Ok(PlainTest { name: stem.clone(), stem, code, control });
    }
    let rewrites = WITHOUT_POINTERS.iter().filter(|_| !features.contains(&"pointers"));
    let rewrites = rewrites.map(|&(pattern, plain)| Ok((Regex::new(pattern)?, plain)));
    let rewrites = rewrites.collect::<Result<Vec<(Regex, &str)>>>()?;
    let adapt = |code: String| {
        let code = code.replace(built_in.packages[0], target.package_name());
        rewrites
            .iter()
            .fold(code, |code, (pattern, plain)| pattern.replace_all(&code, *plain).into())
    };
    let name = case.go_name();
    let (code, control) = case.with_control(|case| {
        let code = go_file((package, &name, &go_test(case)?), "etcd", &features, adapt);
        Ok(syntax::with_type_suffix(&code, &case.id[..4]))
    })?;
    Ok(PlainTest { stem, name, code, control })
}

/// The size, the voters, the learners and the options.
fn cluster(case: &Case, language: Language) -> [String; 4] {
    let (manifest, setup) = (case.manifest, case.schedule.setup);
    let is_uncorrected = setup.options & manifest.always_on != manifest.always_on;
    let options = manifest.option_names(setup).chain(is_uncorrected.then_some("uncorrected"));
    let [voters, learners] = [setup.voters, setup.learners].map(|set| nodes(language, set));
    [setup.nodes.to_string(), voters, learners, texts(language, options)]
}

fn body(case: &Case, language: Language, indent: &str) -> Result<String> {
    let mut body = String::new();
    for (op, sentence) in case.steps() {
        let call = call(language, case.manifest, case.schedule.setup, op)?;
        body += &format!("{}{indent}{call}\n", comment(indent, &sentence));
    }
    if checks::names(case) == ["check_requests_end"] && !case.is_control {
        body += &format!("{indent}c.end(){}\n", if language == Language::Go { "" } else { ";" });
    }
    Ok(body)
}

fn go_test(case: &Case) -> Result<String> {
    let [size, voters, learners, options] = cluster(case, Language::Go);
    let checks = checks::names(case).into_iter().map(|name| format!("c.{}", camel_case(&name)));
    Ok(format!(
        "{}func {}(t *testing.T) {{\n\
         \tc := &cluster{{size: {size}, voters: {voters}, learners: {learners}, options: {options}}}\n\
         \tc.t, c.checks = t, []func(event) string{{{}}}\n\
         \tc.start()\n\n{}}}\n\n\
         // The rest runs the cluster. The digits in its names keep it apart from other tests.\n",
        heading(case),
        case.go_name(),
        checks.collect::<Vec<String>>().join(", "),
        body(case, Language::Go, "\t")?
    ))
}

fn rust_test(case: &Case) -> Result<String> {
    let checks = checks::names(case).into_iter().map(|name| format!("History::{name}"));
    Ok(format!(
        "{}#[test]\nfn {}() {{\n    let mut c = Cluster::start({});\n    \
         c.world.history.checks = vec![{}];\n\n{}}}\n",
        heading(case),
        case.stem(),
        cluster(case, Language::Rust).join(", "),
        checks.collect::<Vec<String>>().join(", "),
        body(case, Language::Rust, "    ")?
    ))
}
