//! Small bundles in `b/`, compiled with the C compiler, and what the audit says of them.

use serde_json::Value;

use super::Sandbox;

pub const ORIGIN: &str = "-Wl,--enable-new-dtags,-rpath,'$ORIGIN'";

/// C source of a function that calls each of `callees`.
pub fn function(name: &str, callees: &[&str]) -> String {
    let declared: String = callees.iter().map(|callee| format!("int {callee}(void);")).collect();
    let calls: String = callees.iter().map(|callee| format!(" | {callee}()")).collect();
    format!("{declared} int {name}(void) {{ return 0{calls}; }}\n")
}

impl Sandbox {
    /// A server that links a library, and a plug-in that nothing links.
    pub fn bundle() -> Self {
        let sandbox = Self::new();
        sandbox.write("b/LICENSE", "Terms.");
        sandbox.library("b/libbase.so.0", &function("base_init", &[]), "");
        sandbox.library(
            "b/libplug.so",
            &function("plug", &["base_init"]),
            &format!("b/libbase.so.0 {ORIGIN}"),
        );
        sandbox.compile(
            "b/server",
            &function("main", &["base_init"]),
            &format!("b/libbase.so.0 {ORIGIN}"),
        );
        sandbox
    }

    /// `flags` go through a shell, and name the libraries to link.
    #[track_caller]
    pub fn compile(&self, out: &str, source: &str, flags: &str) {
        self.write("source.c", source);
        let common = "-w -fPIC -fno-builtin -Wl,--no-as-needed,--allow-shlib-undefined";
        self.sh(&format!("mkdir -p $(dirname {out}); cc {common} -o {out} source.c {flags}"));
    }

    /// Its soname is its file name.
    #[track_caller]
    pub fn library(&self, out: &str, source: &str, flags: &str) {
        self.compile(out, source, &format!("-shared -Wl,-soname,$(basename {out}) {flags}"));
    }

    /// A library outside the bundle, to link against, that defines `symbol@version`.
    pub fn versioned(&self, out: &str, symbol: &str, version: &str) {
        self.write("versions", format!("{version} {{ global: {symbol}; }};"));
        self.library(out, &function(symbol, &[]), "-nostdlib -Wl,--version-script=versions");
    }

    pub fn findings(&self, arguments: &str, severity: &str) -> Vec<Value> {
        let ran = self.run(&format!("audit {arguments} --json"));
        let all = ran.json()["findings"].as_array().unwrap().clone();
        ran.exits(all.iter().any(|finding| finding["severity"] == "error").into());
        all.into_iter().filter(|finding| finding["severity"] == severity).collect()
    }

    #[track_caller]
    pub fn is_sound(&self, arguments: &str) {
        assert_eq!(self.findings(arguments, "error"), [] as [Value; 0]);
    }

    /// The one error is from `check`, and its message has `text`.
    #[track_caller]
    pub fn is_broken(&self, arguments: &str, check: &str, text: &str) {
        let errors = self.findings(arguments, "error");
        let fits = |error: &Value| {
            error["check"] == check && error["message"].as_str().unwrap().contains(text)
        };
        assert!(
            errors.len() == 1 && fits(&errors[0]),
            "not one {check} error with {text:?}: {errors:#?}"
        );
    }

    /// There is no error, and a warning from `check` has `text`.
    #[track_caller]
    pub fn is_warned(&self, arguments: &str, check: &str, text: &str) {
        self.is_sound(arguments);
        let warnings = self.findings(arguments, "warning");
        let fits = |warning: &Value| {
            warning["check"] == check && warning["message"].as_str().unwrap().contains(text)
        };
        assert!(warnings.iter().any(fits), "no {check} warning with {text:?}: {warnings:#?}");
    }

    /// Overwrites the bytes at `offset` of a file.
    pub fn patch(&self, name: &str, offset: usize, new: &[u8]) {
        let mut bytes = std::fs::read(self.path(name)).unwrap();
        bytes[offset..][..new.len()].copy_from_slice(new);
        self.write(name, bytes);
    }
}
