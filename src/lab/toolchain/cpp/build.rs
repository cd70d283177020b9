//! Builds a C or C++ project once, in the sandbox: by CMake, by make, or file by file.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::units::{CppBuildInfo, FLAGS, SourceKind, Unit, is_source};
use crate::domain::Failure;
use crate::lab::file_tree::{self, nearest_with, write_script};
use crate::lab::host;
use crate::lab::process::Job;
use crate::lab::toolchain::runner_protocol::quoted;
use crate::lab::toolchain::{BASELINE, build_info_store};
use crate::lab::workspace::Workspace;
use crate::syntax;

/// The target's code and its tests' helpers, in the cache.
pub const ARCHIVE: &str = "target.a";
const GOOGLETEST_SOURCE: &str = "/usr/src/googletest";
const INSTALL: &str = "Install it (`apt install g++ make cmake libgtest-dev libgmock-dev`)";
const CXX_FLAGS: [&str; 2] = ["CPPFLAGS", "CXXFLAGS"];
/// Folders that hold no code of the library itself.
const APART: [&str; 12] = [
    "third_party",
    "3rdparty",
    "vendor",
    "external",
    "build",
    "sample",
    "samples",
    "example",
    "examples",
    "benchmark",
    "benchmarks",
    "fuzz",
];

pub async fn warm(workspace: &Workspace) -> Result<()> {
    for program in ["g++", "gcov", "addr2line"] {
        host::require(program, INSTALL)?;
    }
    let (target, root, cache) = (workspace.target(), workspace.root(), workspace.cache());
    let dir = root.join(target.workdir());
    let (libraries, flags): (Vec<String>, Vec<String>) = target
        .protocol()
        .build
        .build_flags
        .iter()
        .cloned()
        .partition(|flag| flag.starts_with("-l"));
    let files = file_tree::list(&dir, |entry| APART.iter().any(|name| entry.file_name() == *name))?;
    let files: Vec<PathBuf> = files.iter().map(|file| dir.join(file)).collect();
    let mut info = match own_build(workspace, &dir, &flags)? {
        Some(script) => observe(workspace, &script).await?,
        None => file_by_file(workspace, &files, &flags).await?,
    };
    let linked = variables(workspace, &["LDFLAGS", "LDLIBS"]).into_iter();
    let linked = linked.filter(|flag| {
        ["-l", "-L", "-Wl,-rpath,"].iter().any(|o| flag.starts_with(o) && flag != o)
    });
    libraries.into_iter().chain(linked).for_each(|flag| info.link(flag));
    let kind =
        |file: &Path| SourceKind::of(&String::from_utf8_lossy(&fs::read(file).unwrap_or_default()));
    info.units.retain(|unit| unit.source.is_file());
    info.units.sort_by(|a, b| a.source.cmp(&b.source));
    info.units.iter_mut().for_each(|unit| unit.kind = kind(&unit.source));
    info.choose_flags();
    // A library of headers compiles nothing, and so names no folder.
    if info.units.is_empty() {
        info.flags = [public_headers(workspace), variables(workspace, &CXX_FLAGS)].concat();
    }

    // A default build often leaves the tests out. Those of another framework stay out.
    let has_tests = |file: &&PathBuf| is_source(file) && kind(file) == SourceKind::Tests;
    let test_folders: BTreeSet<&Path> =
        files.iter().filter(has_tests).filter_map(|f| f.parent()).collect();
    if info.units.iter().all(|unit| unit.kind != SourceKind::Tests) {
        for source in files
            .iter()
            .filter(|f| is_source(f) && f.parent().is_some_and(|p| test_folders.contains(p)))
        {
            if is_test(root, source) && info.units.iter().all(|unit| unit.source != *source) {
                info.units.push(Unit { kind: kind(source), ..unit(source, &info.flags) });
            }
        }
    }
    info.units.retain(|unit| unit.kind != SourceKind::Program);
    link_googletest(&mut info)?;
    fs::create_dir_all(cache.join("objects"))?;
    for (number, unit) in info.units.iter_mut().enumerate().filter(|(_, u)| !u.object.is_file()) {
        unit.object = cache.join(format!("objects/{number}.o"));
    }
    build_info_store::save(&target.dir, &info)?;

    let mut commands: Vec<String> =
        info.units.iter().filter(|u| !u.object.is_file()).map(compile).collect();
    commands.extend(runner(workspace, &info)?);
    let script = in_parallel(workspace, &commands)? + &archive(&info, cache);
    workspace.build(Job::shell(&script), BASELINE).await
}

/// The flags in these variables of the target's `env`.
fn variables(workspace: &Workspace, names: &[&str]) -> Vec<String> {
    let env = workspace.catalog_env();
    names.iter().filter_map(|name| shlex::split(env.get(*name)?)).flatten().collect()
}

fn is_test(root: &Path, file: &Path) -> bool {
    syntax::is_test_path(&file.strip_prefix(root).unwrap_or(file).to_string_lossy())
}

/// The script that runs the project's own build, if it has one.
fn own_build(workspace: &Workspace, dir: &Path, flags: &[String]) -> Result<Option<String>> {
    let text = |path: &Path| quoted([path.to_string_lossy()]);
    let (root, flags) = (workspace.root(), quoted(flags));
    let logged = r#"AGORA_LOG="$AGORA_OUT/log" make -j"$(nproc)""#;
    let nearest = |names: &[&str]| names.iter().find_map(|name| nearest_with(root, dir, name));
    if let Some(source) = nearest(&["CMakeLists.txt"]) {
        host::require("cmake", INSTALL)?;
        let mut options =
            "-DCMAKE_BUILD_TYPE=Debug -DFETCHCONTENT_TRY_FIND_PACKAGE_MODE=ALWAYS".to_owned();
        if Path::new(GOOGLETEST_SOURCE).is_dir() {
            options += &format!(" -DFETCHCONTENT_SOURCE_DIR_GOOGLETEST={GOOGLETEST_SOURCE}");
        }
        let (source, build) = (text(&source), text(&workspace.cache().join("build")));
        let configure =
            format!("cmake -G 'Unix Makefiles' --no-warn-unused-cli -S {source} -B {build}");
        return Ok(Some(format!("{configure} {options} {flags} && {logged} -C {build}")));
    }
    if let Some(source) = nearest(&["configure", "configure.ac"]) {
        let configure = "{ [ -f configure ] || autoreconf -i; } && sh ./configure";
        return Ok(Some(format!(
            "cd {} && {configure} {flags} && make clean && {logged}",
            text(&source)
        )));
    }
    // Objects that came with the checkout have no counters.
    let clean = "make clean >/dev/null 2>&1";
    let source = nearest(&["GNUmakefile", "Makefile", "makefile"]);
    Ok(source.map(|source| format!("cd {}; {clean}; {logged} {flags}", text(&source))))
}

/// Runs `script` with a compiler that notes its commands.
async fn observe(workspace: &Workspace, script: &str) -> Result<CppBuildInfo> {
    host::require("make", INSTALL)?;
    let out = workspace.out();
    fs::create_dir(out.join("log"))?;
    for name in ["cc", "gcc", "clang", "c++", "g++", "clang++"] {
        write_script(&out.join(name), include_str!("compiler.sh"))?;
    }
    let job = Job::shell(script)
        .env("AGORA_OUT", out.to_string_lossy())
        .env("AGORA_FLAGS", FLAGS.join(" "));
    workspace.build(job, BASELINE).await?;
    let mut info = CppBuildInfo::default();
    for file in file_tree::list(&out.join("log"), |_| false)? {
        let noted =
            workspace.output_file(&format!("log/{}", file.display())).map(fs::read_to_string);
        let noted = noted.transpose()?.unwrap_or_default();
        if let [folder, compiler, arguments @ ..] =
            &noted.split_terminator('\0').collect::<Vec<&str>>()[..]
        {
            info.note(Path::new(folder), compiler, arguments);
        }
    }
    Ok(info)
}

/// For a project with no build file: every source, with every folder of headers in reach.
async fn file_by_file(
    workspace: &Workspace,
    files: &[PathBuf],
    flags: &[String],
) -> Result<CppBuildInfo> {
    let generated = workspace.cache().join("generated");
    let mut sources: Vec<PathBuf> = files.iter().filter(|file| is_source(file)).cloned().collect();
    let mut info = CppBuildInfo::default();
    for proto in files.iter().filter(|file| file.extension().is_some_and(|end| end == "proto")) {
        if proto.with_extension("pb.cc").exists() {
            continue;
        }
        host::require("protoc", "Install it (`apt install protobuf-compiler libprotobuf-dev`)")?;
        fs::create_dir_all(&generated)?;
        let folder = format!("-I{}", proto.with_file_name("").display());
        let job = Job::new(["protoc", &folder, &format!("--cpp_out={}", generated.display())]);
        workspace.build(job.args([proto.to_string_lossy()]), &proto.to_string_lossy()).await?;
        sources.push(generated.join(proto.file_name().unwrap_or_default()).with_extension("pb.cc"));
        info.link("-lprotobuf".to_owned());
    }
    let is_header = |file: &&PathBuf| {
        file.extension().is_some_and(|end| end.to_string_lossy().starts_with('h'))
    };
    let folders: BTreeSet<&Path> =
        files.iter().filter(is_header).filter_map(|file| file.parent()).collect();
    // Not `-I`, so that a project's `time.h` does not hide the system's.
    let options =
        |folder: &&Path| ["-iquote", "-idirafter"].map(|o| format!("{o}{}", folder.display()));
    let mut all: Vec<String> = folders.iter().flat_map(options).collect();
    all.push(format!("-iquote{}", generated.display()));
    all.extend(public_headers(workspace));
    let [for_c, for_cpp] = [["CPPFLAGS", "CFLAGS"], CXX_FLAGS]
        .map(|names| [&all[..], &variables(workspace, &names), flags].concat());
    let is_c = |source: &Path| source.extension().is_some_and(|end| end == "c");
    let flags_of = |source: &Path| if is_c(source) { &for_c } else { &for_cpp };
    info.units = sources.iter().map(|source| unit(source, flags_of(source))).collect();
    for_c
        .iter()
        .chain(&for_cpp)
        .filter(|flag| flag.starts_with("-fsanitize") || flag.starts_with("-L"))
        .for_each(|flag| info.link(flag.clone()));
    Ok(info)
}

fn public_headers(workspace: &Workspace) -> Vec<String> {
    let (root, workdir) = (workspace.root(), workspace.target().workdir());
    let folders = [
        root.join(workdir).join("include"),
        root.join("include"),
        root.join("src"),
        root.to_owned(),
    ];
    folders
        .iter()
        .filter(|folder| folder.is_dir())
        .map(|folder| format!("-I{}", folder.display()))
        .collect()
}

pub fn unit(source: &Path, flags: &[String]) -> Unit {
    let is_c = source.extension().is_some_and(|end| end == "c");
    let flags =
        flags.iter().filter(|flag| !(is_c && flag.contains("++") && flag.starts_with("-std=")));
    let compiler = if is_c { "gcc" } else { "g++" }.to_owned();
    Unit { source: source.to_owned(), compiler, flags: flags.cloned().collect(), ..Unit::default() }
}

/// The system's GoogleTest, unless the project compiles its own.
fn link_googletest(info: &mut CppBuildInfo) -> Result<()> {
    if info.units.iter().any(|unit| unit.source.ends_with("gtest-all.cc")) {
        return Ok(());
    }
    let installed = |name: &str| {
        ["/usr/include", "/usr/local/include"].iter().any(|dir| Path::new(dir).join(name).is_dir())
    };
    if !installed("gtest") {
        return Err(Failure::environment(format!("GoogleTest is missing. {INSTALL}")));
    }
    for name in ["gmock", "gtest"].into_iter().filter(|name| installed(name)) {
        info.link(format!("-l{name}"));
    }
    Ok(())
}

/// The commands that compile the runner, and GoogleTest's header, which is most of a test's cost.
fn runner(workspace: &Workspace, info: &CppBuildInfo) -> Result<[String; 2]> {
    let [main, header] = ["main.cc", "googletest.h"].map(|name| workspace.cache().join(name));
    fs::write(&main, include_str!("main.cc"))?;
    fs::write(&header, "#include <gtest/gtest.h>\n")?;
    let built = |source: &Path, end| Unit {
        object: source.with_extension(end),
        ..unit(source, &info.flags)
    };
    Ok([compile(&built(&main, "o")), compile(&built(&header, "h.gch"))])
}

pub fn compile(unit: &Unit) -> String {
    let files = quoted([unit.source.to_string_lossy(), "-o".into(), unit.object.to_string_lossy()]);
    format!("{} {} {} -c {files}", quoted([&unit.compiler]), quoted(&unit.flags), FLAGS.join(" "))
}

/// The script that runs `commands` on all cores, and stops if one fails.
pub fn in_parallel(workspace: &Workspace, commands: &[String]) -> Result<String> {
    let list = workspace.out().join("commands");
    fs::write(
        &list,
        commands.iter().map(|command| format!("{command} || exit 255\0")).collect::<String>(),
    )?;
    Ok(format!(
        "set -e\nxargs -0 -r -n1 -P\"$(nproc)\" sh -c <{}\n",
        quoted([list.to_string_lossy()])
    ))
}

/// The script that gathers the library's objects in `cache`.
pub fn archive(info: &CppBuildInfo, cache: &Path) -> String {
    let library = info.units.iter().filter(|unit| unit.kind == SourceKind::Library);
    let (archive, objects) = (
        quoted([cache.join(ARCHIVE).to_string_lossy()]),
        library.map(|u| u.object.to_string_lossy()),
    );
    format!("rm -f {archive}\nar qcs {archive} {}\n", quoted(objects))
}
