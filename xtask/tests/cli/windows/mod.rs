//! Real PE files, from mingw-w64 and from clang. Wine is the judge of what loads.

mod audit;
mod names;
mod release;

use crate::support::bundle::function;
use crate::support::{Ran, Sandbox};

const GCC: &str = "x86_64-w64-mingw32-gcc-posix -w";

impl Sandbox {
    /// `flags` go through a shell, and name the DLLs to link.
    #[track_caller]
    fn mingw(&self, out: &str, source: &str, flags: &str) {
        self.write("source.c", source);
        let kind = if out.ends_with(".exe") { "" } else { "-shared" };
        self.sh(&format!("mkdir -p $(dirname {out}); {GCC} {kind} -o {out} source.c {flags}"));
    }

    /// A server that links a DLL, in `b/`.
    fn windows_bundle() -> Self {
        let sandbox = Self::new();
        sandbox.write("b/LICENSE", "Terms.");
        sandbox.mingw("b/base.dll", &function("base_init", &[]), "");
        sandbox.mingw("b/server.exe", &function("main", &["base_init"]), "b/base.dll");
        sandbox
    }

    /// With a prefix that all tests share, since making one takes seconds.
    pub fn wine(&self, line: &str) -> Ran {
        let prefix = concat!(env!("CARGO_TARGET_TMPDIR"), "/wine");
        self.try_sh(&format!(
            "export WINEPREFIX='{prefix}' WINEDEBUG=-all,err+module WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe,winedbg.exe=
             flock -o '{prefix}.lock' sh -c '[ -e \"$WINEPREFIX/system.reg\" ] || {{ wine wineboot --init; wineserver --wait; }}' >/dev/null 2>&1
             status=0; wine {line} >wine.log 2>&1 || status=$?; cat wine.log; exit $status"
        ))
    }

    /// Changes the last letter of a name in a DLL, so that the table stays in order.
    pub fn remove_export(&self, dll: &str, name: &str) {
        let mut bytes = std::fs::read(self.path(dll)).unwrap();
        let found =
            Vec::from_iter(memchr::memmem::find_iter(&bytes, format!("\0{name}\0").as_bytes()));
        assert!(!found.is_empty(), "{dll} lacks {name}");
        found.iter().for_each(|at| bytes[at + name.len()] += 1);
        self.write(dll, bytes);
    }
}
