//! Refuses a build whose code was compiled with no optimisation.
//!
//! A project can lose CMake's flags for Release, for example by setting them before `project()`.
//! Such a build passes every test and runs many times slower. Only the compile commands show it for
//! certain.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Build;
use super::environment::BuildEnvironment;
use crate::formats::artifact::finding::list;
use crate::sys::{Command, Result, fault, pattern, ui};

// An object file of CMake's, with its target and the extension of its source. Assembly and
// resources are left out, since they have no optimisation.
pattern!(
    OBJECT = r"(?:^|/|^.Fo)CMakeFiles/(?<target>[^/]+)\.dir/(?<source>.+\.(?<language>c|C|cc|cpp|cxx|c\+\+|cu|hip))\.o(?:bj)?$"
);

/// Checks everything that goes into the bundle. `programs` has the file name of each program that
/// the project can build.
pub fn require(
    environment: &BuildEnvironment,
    build: &Build,
    programs: &BTreeSet<String>,
) -> Result<()> {
    let job = build.job;
    let shipped = job.bundle.cmake_targets();
    let ninja = Command::new(&build.toolchain.programs["ninja"])
        .args(["-C", "build", "-t", "commands"])
        .args(&shipped);
    let commands = environment.wrap(ninja, &[])?.stdout(Duration::from_secs(600))?;
    // A program that only generates sources during the build may be slow.
    let is_tool = |target: &str| {
        programs.iter().any(|file| file.trim_end_matches(".exe") == target)
            && !shipped.iter().any(|name| name == target)
    };
    let Unoptimised { targets, exceptions } = Unoptimised::among(&commands, is_tool);
    if !targets.is_empty() {
        let named =
            list(targets.iter().map(|(target, source)| format!("{target} (such as {source})")));
        return Err(fault!("{}: these targets were compiled with no optimisation: {named}", job.id).help(
            "the project or the recipe sets -O0, or replaces CMAKE_BUILD_TYPE or CMAKE_<LANG>_FLAGS_RELEASE; \
             correct that with an option under `[cmake]`, or with a patch",
        ));
    }
    if !exceptions.is_empty() {
        ui::warn(format!(
            "{}: the project turns off optimisation for {}",
            job.id,
            list(exceptions)
        ));
    }
    Ok(())
}

#[derive(Debug, Default, PartialEq)]
struct Unoptimised {
    /// Each target that is not optimised, with one of its sources.
    targets: BTreeMap<String, String>,
    /// The few sources with `-O0` in otherwise optimised targets, as when a compiler has a bug.
    exceptions: Vec<String>,
}

impl Unoptimised {
    /// `commands` has one command on each line.
    fn among(commands: &str, is_tool: impl Fn(&str) -> bool) -> Self {
        // Each language has its own flags, so the sources of each are counted separately.
        let mut groups = BTreeMap::<(String, String), Vec<(String, Level)>>::new();
        for line in commands.lines() {
            let line = if cfg!(windows) { line.replace('\\', "/") } else { line.to_owned() };
            let words = shlex::split(&line)
                .unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect());
            let object = words.iter().find_map(|word| OBJECT.captures(word));
            if let Some(object) = object.filter(|object| !is_tool(&object["target"]))
                && words.iter().any(|word| word == "-c")
            {
                let group = (object["target"].to_owned(), object["language"].to_owned());
                let source = object["source"].rsplit('/').next().unwrap_or_default().to_owned();
                groups.entry(group).or_default().push((source, level(&words)));
            }
        }
        let mut found = Self::default();
        for ((target, _), mut sources) in groups {
            let count = sources.len();
            sources.retain(|(_, level)| *level != Level::On);
            if sources.len() * 2 >= count || sources.iter().any(|each| each.1 == Level::Unset) {
                found.targets.insert(target, sources.swap_remove(0).0);
            } else {
                found.exceptions.extend(sources.into_iter().map(|(source, _)| source));
            }
        }
        found
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    /// There is no flag, so the compiler does not optimise.
    Unset,
    Off,
    On,
}

/// The lower of the levels of the host code and the GPU code. For each, the last flag decides.
fn level(words: &[String]) -> Level {
    let mut host = Level::Unset;
    // clang optimises GPU code unless it is told not to.
    let mut device = Level::On;
    for (before, word) in words.iter().zip(&words[1..]) {
        let level = match word.as_str() {
            "-O0" | "-Od" | "/Od" => Level::Off,
            "/O1" | "/O2" | "/Ox" | "-O" | "-Ox" | "-Os" | "-Oz" | "-Og" | "-Ofast" => Level::On,
            _ if word.strip_prefix("-O").is_some_and(|rest| rest.parse::<u8>().is_ok()) => {
                Level::On
            }
            // A command that is too long has its flags in a file, which ninja has since removed.
            _ if word.starts_with('@') && word.ends_with(".rsp") => Level::On,
            _ => continue,
        };
        match before.as_str() {
            "-Xlinker" | "-Xassembler" | "-Xptxas" | "-mllvm" => {}
            "-Xarch_host" | "-Xcompiler" => host = level,
            "-Xarch_device" => device = level,
            _ => (host, device) = (level, level),
        }
    }
    host.min(device)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(target: &str, source: &str, flags: &str) -> String {
        let object = format!("lib/CMakeFiles/{target}.dir/{source}.o");
        format!(
            "ccache cc {flags} -MD -MT {object} -MF {object}.d -o {object} -c '/a b/{source}'\n"
        )
    }

    #[test]
    fn the_last_flag_decides_for_the_host_and_for_the_gpu() {
        for (flags, is_optimised) in [
            ("", false),
            ("-O0 -Os", true),
            ("-O3 -O0", false),
            ("-Wl,-O1 -Xlinker -O2 '-DFLAGS=-g -O2'", false),
            ("-O3 -Xarch_device -O0", false),
            ("-O3 -Xarch_host -O0", false),
            ("-Xarch_device -O3", false),
            ("-Xarch_host -O2", true),
            ("/O2 /Od", false),
        ] {
            let found = Unoptimised::among(&command("a", "a.cu", flags), |_| false);
            assert_eq!(found.targets.is_empty(), is_optimised, "{flags}");
        }
    }

    #[test]
    fn one_source_may_opt_out_and_a_whole_language_may_not() {
        let mut commands = command("tool", "tool.c", "") + &command("a", "start.S", "");
        commands += ": && cc lib/CMakeFiles/a.dir/a.cpp.o -o liba.so && :\n";
        for (source, flags) in [("a.cpp", "-O3"), ("b.cpp", "-O3"), ("c.cpp", "-O3 -O0")] {
            commands += &command("a", source, flags);
        }
        let found = Unoptimised::among(&commands, |target| target == "tool");
        assert_eq!(found, Unoptimised { exceptions: vec!["c.cpp".into()], ..Default::default() });
        commands += &command("a", "d.c", "-O0");
        let found = Unoptimised::among(&commands, |target| target == "tool");
        assert_eq!(found.targets, [("a".into(), "d.c".into())].into());
    }
}
