//! The model against the real loader, on generated graphs of libraries.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::Sandbox;

const SEARCH_PATHS: [&str; 4] =
    ["$ORIGIN", "$ORIGIN/../a", "$ORIGIN/../b:$ORIGIN/../a", "$ORIGIN/../a:$ORIGIN/../b"];
const FILES: usize = 4;

/// File 0 is the program. Each other file is needed by an earlier one.
#[derive(Debug, Clone)]
struct File {
    folder: &'static str,
    parent: usize,
    /// The path, and whether it is a RUNPATH.
    search: Option<(&'static str, bool)>,
    /// The file whose function it calls, whether it links it or not, and whether it does so weakly.
    calls: (usize, bool),
    /// What it has become since the others were linked against it.
    shipped: Shipped,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Shipped {
    Same,
    WithoutSymbol,
    OtherVersion,
}

fn file() -> impl Strategy<Value = File> {
    let search =
        prop::option::weighted(0.7, (prop::sample::select(&SEARCH_PATHS[..]), any::<bool>()));
    let shipped = prop_oneof![8 => Just(Shipped::Same), 1 => Just(Shipped::WithoutSymbol), 1 => Just(Shipped::OtherVersion)];
    let folder = prop::sample::select(&["a", "a", "b"][..]);
    (folder, 0..FILES, search, (1..FILES, any::<bool>()), shipped).prop_map(
        |(folder, parent, search, calls, shipped)| File { folder, parent, search, calls, shipped },
    )
}

fn build(sandbox: &Sandbox, files: &[File], last_is_plug_in: bool) {
    let is_plug_in = |index| last_is_plug_in && index == FILES - 1;
    for (index, file) in files.iter().enumerate().rev() {
        let children = (index + 1..FILES)
            .filter(|child| files[*child].parent % child == index && !is_plug_in(*child));
        let mut flags: String = children.map(|child| format!(" linked/lib{child}.so")).collect();
        if let Some((path, is_runpath)) = file.search {
            flags += &format!(
                " -Wl,--{}able-new-dtags,-rpath,'{path}'",
                if is_runpath { "en" } else { "dis" }
            );
        }
        let (callee, weak) = (
            file.calls.0,
            if file.calls.1 && file.calls.0 != index { "__attribute__((weak))" } else { "" },
        );
        let calls =
            format!("{weak} int f{callee}(void); void *keep{index}(void) {{ return f{callee}; }}");
        if index == 0 {
            let plug_in = format!("b/{}/lib{}.so", files[FILES - 1].folder, FILES - 1);
            let opens = if last_is_plug_in {
                format!("!dlopen(\"{plug_in}\", RTLD_NOW)")
            } else {
                "0".to_owned()
            };
            flags += " -Wl,--unresolved-symbols=ignore-all,-z,dynamic-undefined-weak";
            return sandbox.compile(
                "b/a/main",
                &format!("#include <dlfcn.h>\n{calls} int main() {{ return {opens}; }}"),
                &flags,
            );
        }
        let library = |out: &str, shipped| {
            let version = if shipped == Shipped::OtherVersion { 2 } else { 1 };
            sandbox.write("versions", format!("V{version} {{ global: f{index}; }};"));
            let defines = if shipped == Shipped::WithoutSymbol {
                String::new()
            } else {
                format!("int f{index}(void) {{ return 0; }}")
            };
            sandbox.library(
                out,
                &format!("{calls} {defines}"),
                &format!("{flags} -nostdlib -Wl,--version-script=versions"),
            );
        };
        library(&format!("linked/lib{index}.so"), Shipped::Same);
        library(&format!("b/{}/lib{index}.so", file.folder), file.shipped);
    }
}

#[test]
fn the_model_agrees_with_the_real_loader() {
    let cases = std::env::var("PROPTEST_CASES").map_or(48, |cases| cases.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let loaded = Cell::new(0);
    let graphs = (prop::collection::vec(file(), FILES), any::<bool>());
    let outcome = TestRunner::new(config).run(&graphs, |(files, last_is_plug_in)| {
        let sandbox = Sandbox::new();
        build(&sandbox, &files, last_is_plug_in);
        let real = sandbox.try_sh("env -i LD_BIND_NOW=1 b/a/main");
        let errors = sandbox.findings("b", "error");
        prop_assert_eq!(real.code == Some(0), errors.is_empty(), "{:?} {:?}", real, errors);
        loaded.set(loaded.get() + u32::from(errors.is_empty()));
        Ok(())
    });
    outcome.unwrap();
    assert!((cases / 8..cases * 7 / 8).contains(&loaded.get()), "{} of {cases} load", loaded.get());
}
